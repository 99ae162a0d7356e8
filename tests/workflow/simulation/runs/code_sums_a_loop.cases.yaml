cases:
- name: Code reads the output of a loop, and changes an output in place
  parameters: {api: 'https://api.example'}
  http:
    GET /one:
    - body: {n: 1}
    - body: {n: 2.5}
    GET /rows:
      body: [2, 1]
  expect:
    outcome: completed
    path: [each, one, one, rows, total, send]
    requests:
    - {method: GET, body: null, url: 'https://api.example/one'}
    - {method: GET, body: null, url: 'https://api.example/one'}
    - {method: GET, body: null, url: 'https://api.example/rows'}
    - method: POST
      body:
        t: {sum: 3.5, key: one_output}
        changed: '[1, 2]'
        copy: '[2, 1]'
      url: https://api.example/send
