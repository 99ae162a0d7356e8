cases:
- name: The finally block terminates a run that failed
  parameters: {api: 'https://api.example'}
  http:
    POST /first: {status: 500}
  expect:
    outcome: failed
    path: [first, tidy]
    requests:
    - {method: POST, body: null, url: 'https://api.example/first'}
