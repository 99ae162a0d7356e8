cases:
- name: a template fails
  parameters:
    api: https://api.example
    to: {address: ada@example.com}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False', by: gmail}
- name: an address is not ASCII
  parameters:
    api: https://api.example
    to:
      address: zoë@example.com
      name: {}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False', by: gmail}
