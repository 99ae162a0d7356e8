cases:
- name: a user name and no password
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
