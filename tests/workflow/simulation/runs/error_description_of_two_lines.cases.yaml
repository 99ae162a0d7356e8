cases:
- name: error description of two lines
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [calc, see]
    requests:
    - method: POST
      body: {v0: <False>, v1: <False>, v2: <False>, v3: <False>, v4: <False>}
      url: https://api.example/seen
