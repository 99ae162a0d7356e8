cases:
- name: nobody decides
  parameters: {api: 'https://api.example'}
  blocks:
    approve: {fails: timeout}
  expect:
    outcome: completed
    path: [approve, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
