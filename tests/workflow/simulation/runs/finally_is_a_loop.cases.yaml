cases:
- name: The finally block is a loop that ends empty
  parameters: {api: 'https://api.example'}
  expect:
    outcome: terminated
    path: [first, tidy]
    requests:
    - {method: POST, body: null, url: 'https://api.example/first'}
