cases:
  - name: each order has three tries of its own
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}]}}
      POST /ledger:
        - {status: 429, body: {error: 'no'}}
        - {status: 429, body: {error: 'no'}}
        - {body: {}}
        - {body: {}}
        - {status: 429, body: {error: 'no'}}
        - {status: 429, body: {error: 'no'}}
        - {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: throttled for good
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}]}}
      POST /ledger:
        - {body: {}}
        - {status: 429, body: {error: 'no'}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
  - name: another error
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      POST /ledger:
        - {status: 500, body: {error: 'no'}}
        - {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
