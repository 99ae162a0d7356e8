cases:
- name: it leaves no output
  parameters: {api: 'https://api.example'}
  blocks:
    read: {fails: the account is not connected}
  expect:
    outcome: completed
    path: [read, tell]
    requests:
    - url: https://api.example/tell
      body: {left: 'False'}
