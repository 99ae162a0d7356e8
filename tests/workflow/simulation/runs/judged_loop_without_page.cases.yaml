cases:
- name: judged loop without page
  parameters: {api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [again, see]
    requests:
    - method: POST
      body: {v0: <True>}
      url: https://api.example/seen
