cases:
  - name: paid at once
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments: {status: 201, body: {id: p7}}
      POST /notices: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /notices, body: {payment: p7}}
  - name: the first quote has expired
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments:
        - {status: 409, body: {error: 'no'}}
        - {status: 201, body: {id: p7}}
      POST /notices: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q2}}
        - {method: POST, url: /notices, body: {payment: p7}}
  - name: both have expired
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments: {status: 409, body: {error: 'no'}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q2}}
  - name: refused
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments:
        - {status: 402, body: {error: 'no'}}
        - {status: 201, body: {id: p7}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
  - name: no second quote
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {status: 500, body: {error: 'no'}}
      POST /payments:
        - {status: 409, body: {error: 'no'}}
        - {status: 201, body: {id: p7}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /quotes, body: {supplier: s1}}
