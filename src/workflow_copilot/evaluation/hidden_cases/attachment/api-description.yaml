cases:
  - name: a sale and a refund
    http:
      GET /orders: {body: {orders: [{id: o0, total: 1250}, {id: o1, total: -300}]}}
      POST /v2/journal-entries: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /v2/journal-entries, body: {source: {kind: shop_order, ref: o0}, side: credit, minor_units: 1250}}
        - {method: POST, url: /v2/journal-entries, body: {source: {kind: shop_order, ref: o1}, side: debit, minor_units: 300}}
        - {method: POST, url: /reports, body: {state: done}}
