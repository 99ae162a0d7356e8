cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example', creds: null}
  expect:
    outcome: completed
    path: [bound, other, tell]
    requests:
    - method: POST
      body: {bound: only a reason, other: completed}
      url: https://api.example/tell
