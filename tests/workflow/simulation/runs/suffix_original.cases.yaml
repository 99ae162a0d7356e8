cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [get]
    requests: []
