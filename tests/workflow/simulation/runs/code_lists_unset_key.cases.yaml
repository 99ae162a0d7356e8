cases:
- name: Code lists an output and a context parameter that have no value
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [early, unfilled, late]
    requests:
    - method: POST
      body: {early: None, unfilled: None}
      url: https://api.example/late
