cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [open, go, again, tell]
    requests:
    - method: POST
      body: {go: completed, again: failed}
      url: https://api.example/tell
