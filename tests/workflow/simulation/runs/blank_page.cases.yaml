cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [first, next, ok, empty, print, tell]
    requests:
    - method: POST
      body: {first: 'null', next: 'null', ok: 'null', empty: failed}
      url: https://api.example/tell
