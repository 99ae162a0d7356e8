cases:
  - name: a closed account between open ones
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\"", closed: false}, {id: c2, name: Zoë, closed: true},
            {id: c3, name: Ash, closed: false}, {id: c4, name: Elm, closed: false}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i0, cents: 500, paid: false}, {id: i1, cents: 70, paid: true}]}}
      GET /customers/c2/invoices: {status: 410, body: {error: 'no'}}
      GET /customers/c3/invoices: {body: {invoices: []}}
      GET /customers/c4/invoices: {body: {invoices: [{id: i0, cents: 20, paid: false}, {id: i1, cents: 3, paid: false}]}}
      POST /statements: {body: {}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /statements, body: {customer: c1, invoices: 2}}
        - {method: POST, url: /statements, body: {customer: c3, invoices: 0}}
        - {method: POST, url: /statements, body: {customer: c4, invoices: 2}}
        - {method: POST, url: /reports, body: {owed_cents: 523}}
  - name: all are closed
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\"", closed: true}]}}
      GET /customers/c1/invoices: {status: 410, body: {error: 'no'}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {owed_cents: 0}}
  - name: no customers
    http:
      GET /customers: {body: {customers: []}}
      POST /reports: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reports, body: {owed_cents: 0}}
