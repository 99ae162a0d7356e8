cases:
- name: it still has its usual fields
  parameters: {api: 'https://api.example', what: ' '}
  expect:
    outcome: completed
    path: [find, tell]
    requests:
    - url: https://api.example/tell
      body: {status: failed, found: '0'}
