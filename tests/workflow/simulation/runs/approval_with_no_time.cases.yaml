cases:
- name: approval with no time
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [ask, see]
    requests:
    - method: POST
      body: {v0: <False>}
      url: https://api.example/seen
