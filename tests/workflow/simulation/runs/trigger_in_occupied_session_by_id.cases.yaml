cases:
- name: trigger in occupied session by id
  parameters: {child: wpid_614949020880700632, api: 'https://api.example'}
  blocks: {}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [which, sub, see]
    requests:
    - method: POST
      body: {v0: <failed>}
      url: https://api.example/seen
