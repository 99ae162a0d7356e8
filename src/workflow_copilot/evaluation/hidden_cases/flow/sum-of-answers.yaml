cases:
  - name: numbers, text, null and none
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}, {id: o2, total: 200}, {id: o3, total: 300}, {id: o4, total: 400},
            {id: o5, total: 500}]}}
      POST /ledger:
        - {body: {fee_cents: 30}}
        - {body: {fee_cents: '45'}}
        - {body: {fee_cents: null}}
        - {body: {}}
        - {body: {fee_cents: -5}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300}}
        - {method: POST, url: /ledger, body: {order: o4, cents: 400}}
        - {method: POST, url: /ledger, body: {order: o5, cents: 500}}
        - {method: POST, url: /reports, body: {state: done, fee_cents: 70}}
  - name: one order
    http:
      GET /orders: {body: {orders: [{id: o1, total: 100}]}}
      POST /ledger: {body: {fee_cents: 8}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o1, cents: 100}}
        - {method: POST, url: /reports, body: {state: done, fee_cents: 8}}
  - name: no orders
    http:
      GET /orders: {body: {orders: []}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {state: done, fee_cents: 0}}
