cases:
- name: URLs with a space before them, a line break, and no scheme
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [a, b, c, d, e, f, send]
    requests:
    - {method: GET, body: null}
    - {method: GET, body: null}
    - {method: GET, body: null}
    - method: POST
      body: {s: '[True, True, False, False]'}
      url: https://api.example/send
