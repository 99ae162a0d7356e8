cases:
  - name: two pages
    http:
      GET /orders?page=1: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      GET /orders?page=2: {body: {orders: [{id: o3, total: 300}]}}
      GET /orders?page=3: {status: 404, body: {error: 'no'}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: no pages
    http:
      GET /orders?page=1: {status: 404, body: {error: 'no'}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done}}
  - name: a page fails
    http:
      GET /orders?page=1: {body: {orders: [{id: o1, total: 100}]}}
      GET /orders?page=2: {status: 500, body: {error: 'no'}}
      GET /orders: {status: 404, body: {error: 'no'}}
      POST /ledger: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
  - name: a page times out
    http:
      GET /orders?page=1: {body: {orders: [{id: o1, total: 100}]}}
      GET /orders?page=2: {fails: timeout}
      GET /orders: {status: 404, body: {error: 'no'}}
      POST /ledger: {body: {}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
  - name: the ledger fails
    http:
      GET /orders?page=1: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}]}}
      GET /orders: {status: 404, body: {error: 'no'}}
      POST /ledger: {status: 500, body: {error: 'no'}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
