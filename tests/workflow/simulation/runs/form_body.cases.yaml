cases:
- name: A body with a content type that is not JSON
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [form, empty, nothing]
    requests:
    - method: POST
      body:
        a: x y
        n: '1'
        z: None
        l: ['1', 'True']
        d: [k, j]
      url: https://api.example/form
    - {method: POST, body: null, url: 'https://api.example/empty'}
    - method: POST
      body: {}
      url: https://api.example/nothing
