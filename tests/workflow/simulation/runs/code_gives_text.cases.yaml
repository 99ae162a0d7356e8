cases:
- name: Code gives text or a number, which a context parameter cannot take
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [word, number, send]
    requests:
    - method: POST
      body: {word: a, number: 3, id: ''}
      url: https://api.example/send
