cases:
  - name: each customer begins at page 1
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}, {id: c2, name: Zoë}, {id: c3, name: Ash}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i1}, {id: i2}], next_page: 2}}
      GET /customers/c1/invoices?page=2: {body: {invoices: [{id: i3}], next_page: null}}
      GET /customers/c2/invoices: {body: {invoices: [], next_page: null}}
      GET /customers/c3/invoices: {body: {invoices: [{id: i4}], next_page: 2}}
      GET /customers/c3/invoices?page=2: {body: {invoices: [{id: i5}, {id: i6}], next_page: 3}}
      GET /customers/c3/invoices?page=3: {body: {invoices: [{id: i7}], next_page: null}}
      POST /statements: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /statements, body: {customer: c1, invoices: 3}}
        - {method: POST, url: /statements, body: {customer: c2, invoices: 0}}
        - {method: POST, url: /statements, body: {customer: c3, invoices: 4}}
  - name: a later page fails
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i1}], next_page: 2}}
      GET /customers/c1/invoices?page=2: {status: 500, body: {error: 'no'}}
    expect:
      outcome: failed
      requests: []
