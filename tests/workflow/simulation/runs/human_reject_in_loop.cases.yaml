cases:
- name: the second item is rejected
  parameters: {api: 'https://api.example'}
  blocks:
    approve:
    - {}
    - {cancels: rejected}
  expect:
    outcome: canceled
    path: [each, approve, tell, approve]
    requests:
    - url: https://api.example/tell
      body: {n: '1'}
