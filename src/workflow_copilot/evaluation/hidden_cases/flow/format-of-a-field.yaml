cases:
  - name: both in one list
    http:
      GET /orders: {body: {orders: [{id: o0, total: 1250}, {id: o1, total: {amount: '19.99', currency: EUR}}, {id: o2,
              total: 0}, {id: o3, total: {amount: '1,204.50', currency: EUR}}]}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o0, cents: 1250}}
        - {method: POST, url: /ledger, body: {order: o1, cents: 1999}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 0}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 120450}}
        - {method: POST, url: /reports, body: {state: done}}
  - name: a refund, and round amounts
    http:
      GET /orders: {body: {orders: [{id: o0, total: {amount: '-4.35', currency: EUR}}, {id: o1, total: {amount: '7',
                currency: EUR}}, {id: o2, total: {amount: '0.5', currency: EUR}}]}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o0, cents: -435}}
        - {method: POST, url: /ledger, body: {order: o1, cents: 700}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 50}}
        - {method: POST, url: /reports, body: {state: done}}
