cases:
- name: blank mail host
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [mail, see]
    requests:
    - method: POST
      body: {v0: <True>, v1: <True>, v2: <False>, v3: <True>, v4: <True>}
      url: https://api.example/seen
