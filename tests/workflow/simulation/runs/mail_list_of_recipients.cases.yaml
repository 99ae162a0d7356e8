cases:
- name: a list must be joined
  parameters:
    api: https://api.example
    all: [a@example.com, b@example.com]
  expect:
    outcome: completed
    path: [mail, tell, joined, again]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
    - url: https://api.example/again
      body: {ok: 'True'}
