# Run these with: workflow-copilot test examples/invoices.yaml
cases:
  - name: a month with two invoices completes
    parameters: {month: 2026-02}
    blocks:
      list_invoices:
        output: {extracted_information: {invoices: [{number: A-1}, {number: A-2}]}}
    expect:
      outcome: completed

  - name: a month without invoices is no failure
    parameters: {month: 2026-08}
    blocks:
      list_invoices:
        output: {extracted_information: {invoices: []}}
    expect:
      outcome: completed
      never_ran: [download_invoice]
