cases:
  - name: each row, and a country with none
    http:
      GET /orders: {body: {orders: [{id: o0, total: 0, country: DE}, {id: o1, total: 100, country: 'NO'}, {id: o2,
              total: 200, country: NA}, {id: o3, total: 300, country: FR}, {id: o4, total: 400, country: JP}]}}
      POST /ledger: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /ledger, body: {order: o0, cents: 0, account: '0410'}}
        - {method: POST, url: /ledger, body: {order: o1, cents: 100, account: '0455'}}
        - {method: POST, url: /ledger, body: {order: o2, cents: 200, account: '0472'}}
        - {method: POST, url: /ledger, body: {order: o3, cents: 300, account: '0431'}}
        - {method: POST, url: /ledger, body: {order: o4, cents: 400, account: 0499}}
        - {method: POST, url: /reports, body: {state: done}}
