cases:
- name: A secret from one answer goes into later requests
  parameters: {api: 'https://api.example'}
  http:
    GET /token:
      body: {key: s3cr3t-value, n: 1}
    POST /send:
      body: {same: is s3cr3t-value}
  expect:
    outcome: completed
    path: [token, send, echo]
    requests:
    - {method: GET, body: null, url: 'https://api.example/token'}
    - method: POST
      body:
        a: s3cr3t-value
        b: {key: s3cr3t-value, n: 1}
        c: x s3cr3t-value
      url: https://api.example/send
    - method: POST
      body: {a: x *****, b: is *****}
      url: https://api.example/echo
