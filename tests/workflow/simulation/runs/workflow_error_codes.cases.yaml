cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  expect:
    outcome: failed
    path: [own, open]
    requests: []
