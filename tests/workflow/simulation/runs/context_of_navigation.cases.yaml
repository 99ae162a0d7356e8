cases:
- name: context of navigation
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [go, see]
    requests:
    - method: POST
      body: {v0: <True>, v1: <False>, v2: <True>, v3: <True>, v4: <True>, v5: <False>}
      url: https://api.example/seen
