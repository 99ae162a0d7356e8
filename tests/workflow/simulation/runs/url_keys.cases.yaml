cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [text, blank, number, mapping, tell]
    requests:
    - method: POST
      body: {text: completed, blank: completed, number: only a reason, mapping: 'null'}
      url: https://api.example/tell
