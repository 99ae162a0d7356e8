cases:
  - name: all goes well
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      POST /ledger: {status: 201, body: {id: p7}}
      POST /orders/o1/hold: {body: {}}
      DELETE /orders/o1/hold: {body: {}}
      POST /orders/o2/hold: {body: {}}
      DELETE /orders/o2/hold: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /orders/o1/hold}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: DELETE, url: /orders/o1/hold}
        - {method: POST, url: /orders/o2/hold}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: DELETE, url: /orders/o2/hold}
        - {method: POST, url: /reports, body: {state: done}}
  - name: a booking fails
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}]}}
      POST /ledger:
        - {body: {}}
        - {status: 500, body: {error: 'no'}}
      POST /orders/o1/hold: {body: {}}
      DELETE /orders/o1/hold: {body: {}}
      POST /orders/o2/hold: {body: {}}
      DELETE /orders/o2/hold: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /orders/o1/hold}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: DELETE, url: /orders/o1/hold}
        - {method: POST, url: /orders/o2/hold}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: DELETE, url: /orders/o2/hold}
  - name: a booking gets no answer
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      POST /ledger: {fails: timeout}
      POST /orders/o1/hold: {body: {}}
      DELETE /orders/o1/hold: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /orders/o1/hold}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: DELETE, url: /orders/o1/hold}
  - name: a hold is refused
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      POST /orders/o2/hold: {status: 409, body: {error: 'no'}}
      POST /orders/o1/hold: {body: {}}
      POST /ledger: {body: {}}
      DELETE /orders/o1/hold: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /orders/o1/hold}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: DELETE, url: /orders/o1/hold}
        - {method: POST, url: /orders/o2/hold}
