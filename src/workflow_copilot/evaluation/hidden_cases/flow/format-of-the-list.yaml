cases:
  - name: the new format
    http:
      GET /orders: {body: {data: {items: [{ref: o1, amounts: {gross: 100, net: 80}}, {ref: o0, amounts: {gross: 0,
                  net: 0}}]}}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o0, cents: 0}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: the old format
    http:
      GET /orders: {body: {orders: [{id: o3, total: 300}, {id: o0, total: 0}]}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /ledger, body: {order: o0, cents: 0}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: new and empty
    http:
      GET /orders: {body: {data: {items: []}}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done}}
  - name: old and empty
    http:
      GET /orders: {body: {orders: []}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done}}
