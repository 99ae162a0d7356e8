cases:
- name: described list without page
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [each, ok, see]
    requests:
    - method: POST
      body: {v0: <False>, v1: <False>, v2: <False>, v3: <False>, v4: <False>, v5: <True>, v6: <True>, v7: <False>, v8: <True>,
        v9: <True>}
      url: https://api.example/seen
