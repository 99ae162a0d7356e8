cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [print, broken, tell]
    requests:
    - method: POST
      body: {name: a_b 2.pdf, broken: None}
      url: https://api.example/tell
