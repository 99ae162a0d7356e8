cases:
- name: a good code
  parameters:
    api: https://api.example
    item: {code: gone}
  expect:
    outcome: terminated
    path: [stop, tell]
    requests:
    - url: https://api.example/tell
      body: {dropped: 'False'}
- name: a code with a space
  parameters:
    api: https://api.example
    item: {code: all gone}
  expect:
    outcome: terminated
    path: [stop, tell]
    requests:
    - url: https://api.example/tell
      body: {dropped: 'True'}
- name: a code that cannot be rendered
  parameters:
    api: https://api.example
    item: {a: 1}
  expect:
    outcome: terminated
    path: [stop, tell]
    requests:
    - url: https://api.example/tell
      body: {dropped: 'True'}
