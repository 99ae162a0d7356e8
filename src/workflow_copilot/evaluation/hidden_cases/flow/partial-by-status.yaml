cases:
  - name: one of each
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}, {id: c2, name: Zoë}, {id: c3, name: Ash},
            {id: c4, name: Elm}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i1}, {id: i2}]}}
      GET /customers/c2/invoices: {status: 404, body: {error: 'no'}}
      GET /customers/c3/invoices: {status: 500, body: {error: 'no'}}
      GET /customers/c4/invoices: {body: {invoices: [{id: i3}]}}
      POST /statements: {body: {}}
      POST /alerts: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /statements, body: {customer: c1, invoices: 2}}
        - {method: POST, url: /statements, body: {customer: c2, invoices: 0}}
        - {method: POST, url: /alerts, body: {customer: c3}}
        - {method: POST, url: /statements, body: {customer: c4, invoices: 1}}
  - name: no answer
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}, {id: c2, name: Zoë}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i1}]}}
      GET /customers/c2/invoices: {fails: timeout}
      POST /statements: {body: {}}
      POST /alerts: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /statements, body: {customer: c1, invoices: 1}}
        - {method: POST, url: /alerts, body: {customer: c2}}
  - name: a statement fails
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}, {id: c2, name: Zoë}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i1}]}}
      GET /customers/c2/invoices: {body: {invoices: [{id: i2}]}}
      POST /statements: {status: 500, body: {error: 'no'}}
    expect:
      outcome: failed
      requests:
        - {method: POST, url: /statements, body: {customer: c1, invoices: 1}}
