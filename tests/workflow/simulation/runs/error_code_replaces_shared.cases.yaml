cases:
- name: error code replaces shared
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [open, go, see]
    requests:
    - method: POST
      body: {v0: <completed>}
      url: https://api.example/seen
