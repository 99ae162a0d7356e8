cases:
  - name: each side of each limit
    http:
      GET /orders: {body: {orders: [{id: o0, total: 37499}, {id: o1, total: 37500}, {id: o2, total: 239999}, {id: o3,
              total: 240000}]}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o0, cents: 37499, review: none}}
        - {method: POST, url: /ledger, body: {order: o1, cents: 37500, review: lead}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 239999, review: lead}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 240000, review: board}}
        - {method: POST, url: /reports, body: {state: done}}
