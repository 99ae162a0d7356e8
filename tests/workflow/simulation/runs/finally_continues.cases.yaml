cases:
- name: A finally block fails, with continue_on_failure
  parameters: {api: 'https://api.example'}
  http:
    POST /tidy: {status: 500}
  expect:
    outcome: completed
    path: [first, tidy]
    requests:
    - {method: POST, body: null, url: 'https://api.example/first'}
    - {method: POST, body: null, url: 'https://api.example/tidy'}
