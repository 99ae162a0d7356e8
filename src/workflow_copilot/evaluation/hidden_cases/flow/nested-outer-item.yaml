cases:
  - name: late, on the day, and not due
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}, {id: c2, name: Zoë}]}}
      GET /customers/c1/invoices: {body: {invoices: [{id: i1, days_late: 31}, {id: i2, days_late: 30}, {id: i3, days_late: null},
            {id: i4, days_late: 100}]}}
      GET /customers/c2/invoices: {body: {invoices: [{id: i5, days_late: 45}]}}
      POST /reminders: {body: {}}
      POST /statements: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /reminders, body: {name: "O'Neil \"Bros\"", invoice: i1}}
        - {method: POST, url: /reminders, body: {name: "O'Neil \"Bros\"", invoice: i4}}
        - {method: POST, url: /statements, body: {customer: c1, invoices: 4}}
        - {method: POST, url: /reminders, body: {name: Zoë, invoice: i5}}
        - {method: POST, url: /statements, body: {customer: c2, invoices: 1}}
  - name: nothing to remind of
    http:
      GET /customers: {body: {customers: [{id: c1, name: "O'Neil \"Bros\""}, {id: c2, name: Zoë}]}}
      GET /customers/c1/invoices: {body: {invoices: []}}
      GET /customers/c2/invoices: {body: {invoices: [{id: i1, days_late: 2}]}}
      POST /statements: {body: {}}
    expect:
      outcome: completed
      requests:
        - {method: POST, url: /statements, body: {customer: c1, invoices: 0}}
        - {method: POST, url: /statements, body: {customer: c2, invoices: 1}}
