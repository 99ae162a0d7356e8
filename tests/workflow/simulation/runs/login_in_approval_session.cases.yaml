cases:
- name: login in approval session
  parameters: {acct: cred_614949072420308694, api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [which, enter, see]
    requests:
    - method: POST
      body: {v0: <completed>}
      url: https://api.example/seen
