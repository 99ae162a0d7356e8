cases:
- name: error description renders empty
  parameters: {why: '', api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: failed
    path: [calc, see]
    requests: []
