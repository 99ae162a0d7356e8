cases:
- name: a quote in a cell
  parameters: {name: 27" monitor}
  expect:
    outcome: failed
    path: [save]
    requests: []
- name: a title for an address
  parameters: {name: desk, sheet: Budget}
  expect:
    outcome: failed
    path: [save]
    requests: []
