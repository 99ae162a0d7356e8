cases:
  - name: failures apart
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}]}}
      POST /ledger:
        - {status: 500, body: {error: 'no'}}
        - {body: {}}
        - {status: 422, body: {error: 'no'}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: two in a row
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}, {id: o4, total: 400}]}}
      POST /ledger:
        - {body: {}}
        - {fails: timeout}
        - {status: 500, body: {error: 'no'}}
        - {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
  - name: the last two
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      POST /ledger: {status: 500, body: {error: 'no'}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
