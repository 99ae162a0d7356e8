cases:
- name: No flag gets past a terminate block
  parameters: {api: 'https://api.example'}
  expect:
    outcome: terminated
    path: [each, stop]
    requests: []
