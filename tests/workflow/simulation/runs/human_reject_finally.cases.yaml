cases:
- name: the finally block is rejected
  blocks:
    approve: {cancels: rejected}
  expect:
    outcome: canceled
    path: [stop, approve]
    requests: []
