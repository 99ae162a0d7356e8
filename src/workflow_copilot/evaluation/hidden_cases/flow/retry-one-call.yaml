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
  - name: paid at the third try
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments:
        - {status: 503, body: {error: 'no'}}
        - {status: 503, body: {error: 'no'}}
        - {status: 201, body: {id: p7}}
      POST /notices: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /notices, body: {payment: p7}}
  - name: busy for good
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments: {status: 503, body: {error: 'no'}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /payments, body: {quote: q1}}
  - name: busy, then refused
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments:
        - {status: 503, body: {error: 'no'}}
        - {status: 402, body: {error: 'no'}}
        - {status: 201, body: {id: p7}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
        - {method: POST, url: /payments, body: {quote: q1}}
  - name: no answer
    http:
      POST /quotes:
        - {body: {id: q1}}
        - {body: {id: q2}}
        - {body: {id: q3}}
      POST /payments:
        - {fails: timeout}
        - {status: 201, body: {id: p7}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /quotes, body: {supplier: s1}}
        - {method: POST, url: /payments, body: {quote: q1}}
