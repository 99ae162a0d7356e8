cases:
- name: A block has the label of a parameter
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [before, order, after]
    requests:
    - method: POST
      body: {a: '7'}
      url: https://api.example/before
    - method: POST
      body: {a: '7', b: '{''id'': 7}'}
      url: https://api.example/order
    - method: POST
      body: {a: '7', b: '200'}
      url: https://api.example/after
