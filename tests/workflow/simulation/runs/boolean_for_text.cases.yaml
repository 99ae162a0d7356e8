cases:
- name: True is given for a text parameter
  parameters: {word: true, n: true, api: 'https://api.example'}
  expect:
    outcome: completed
    path: [send]
    requests:
    - method: POST
      body: {word: '1', n: '1.0'}
      url: https://api.example/send
