cases:
- name: judged branch then validation
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [which, ok, see]
    requests:
    - method: POST
      body: {v0: <True>}
      url: https://api.example/seen
