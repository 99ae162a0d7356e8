cases:
  - name: the day itself spans two pages
    http:
      GET /orders: {body: {orders: [{id: o9, total: 900, placed: '2026-03-04'}, {id: o8, total: 800, placed: '2026-03-01'}],
          has_more: true}}
      GET /orders?before=o8: {body: {orders: [{id: o7, total: 700, placed: '2026-03-01'}, {id: o6, total: 600, placed: '2026-02-28'}],
          has_more: true}}
      GET /orders?before=o6: {status: 429, body: {error: 'no'}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o9, cents: 900}}
        - {method: POST, url: /ledger, body: {order: o8, cents: 800}}
        - {method: POST, url: /ledger, body: {order: o7, cents: 700}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: all are recent
    http:
      GET /orders: {body: {orders: [{id: o2, total: 200, placed: '2026-04-01'}], has_more: false}}
      GET /orders?before=o2: {status: 429, body: {error: 'no'}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: all are old
    http:
      GET /orders: {body: {orders: [{id: o2, total: 200, placed: '2026-01-01'}], has_more: true}}
      GET /orders?before=o2: {status: 429, body: {error: 'no'}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done}}
  - name: no orders
    http:
      GET /orders: {body: {orders: [], has_more: false}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done}}
