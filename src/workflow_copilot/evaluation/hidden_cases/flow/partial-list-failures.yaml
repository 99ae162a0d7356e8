cases:
  - name: an error, and no answer
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}, {id: o4, total: 400}]}}
      POST /ledger:
        - {status: 201, body: {id: p7}}
        - {status: 422, body: {error: 'no'}}
        - {body: {}}
        - {fails: timeout}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /ledger, body: {order: o4, cents: 400}}
        - {method: POST, url: /reports, body: {state: done, booked: 2, failed: [o2, o4]}}
  - name: all fail
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}]}}
      POST /ledger: {status: 500, body: {error: 'no'}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /reports, body: {state: done, booked: 0, failed: [o1]}}
  - name: no orders
    http:
      GET /orders: {body: {orders: []}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done, booked: 0, failed: []}}
