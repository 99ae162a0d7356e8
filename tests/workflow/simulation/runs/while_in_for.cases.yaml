cases:
- name: A while_loop inside a for_loop reads the item
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [each, mark, again, send, mark, again, send]
    requests:
    - method: POST
      body: {i: '5'}
      url: https://api.example/mark
    - method: POST
      body: {v: None, i: '0', own: '0', loop: 'False'}
      url: https://api.example/send
    - method: POST
      body: {i: '6'}
      url: https://api.example/mark
    - method: POST
      body: {v: None, i: '0', own: '0', loop: 'True'}
      url: https://api.example/send
