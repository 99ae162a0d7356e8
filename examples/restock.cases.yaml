# Run these with: workflow-copilot test examples/restock.yaml
cases:
  - name: with enough in stock, nothing is ordered
    parameters: {part_number: A/7}
    http:
      GET /api/parts/A/7: {body: {in_stock: 20}}
    expect:
      outcome: completed
      never_ran: [ask_buyer, place_order]

  - name: low stock is ordered once the buyer agrees
    parameters: {part_number: B2, minimum_stock: 5}
    http:
      GET /api/parts/B2: {body: {in_stock: 4}}
    expect:
      outcome: completed
      path: [read_stock, is_low, ask_buyer, sign_in, place_order, report]
      requests:
        - {method: GET, url: https://warehouse.example.com/api/parts/B2}
        - {method: POST, block: report}

  - name: a failed sign-in is still reported
    parameters: {part_number: B2}
    http:
      GET /api/parts/B2: {body: {in_stock: 0}}
    blocks:
      sign_in: {fails: wrong password}
    expect:
      outcome: failed
      ends_at: sign_in
      path: [read_stock, is_low, ask_buyer, sign_in, report]
