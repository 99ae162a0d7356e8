cases:
  - name: three pages, of which the second is empty
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}], next_cursor: p2}}
      GET /orders?cursor=p2: {body: {orders: [], next_cursor: p3}}
      GET /orders?cursor=p3: {body: {orders: [{id: o3, total: 300}], next_cursor: null}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: a cursor that must be encoded
    http:
      GET /orders:
        - {body: {orders: [{id: o1, total: 100}], next_cursor: a+b&c=}}
        - {status: 400, body: {error: 'no'}}
      GET /orders?cursor=a%2Bb%26c%3D: {body: {orders: [{id: o2, total: 200}]}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: no orders
    http:
      GET /orders: {body: {orders: []}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done}}
