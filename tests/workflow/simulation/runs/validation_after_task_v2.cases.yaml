cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: terminated
    path: [plan, ok]
    requests: []
