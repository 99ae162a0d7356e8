cases:
  - name: a payment
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments: {status: 201, body: {id: p7}}
      PUT /payments/p7/remittance: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: PUT, url: /payments/p7/remittance, body: {channel: supplier_portal, quote_ref: q1}}
