cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [each, early, ask, late, last, tell]
    requests:
    - method: POST
      body: {early: only a reason, ask: completed, late: completed, last: completed}
      url: https://api.example/tell
