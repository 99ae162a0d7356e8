cases:
- name: trigger shares browser
  parameters: {child: wpid_614949046650504702, api: 'https://api.example'}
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
      body: {v0: <completed>}
      url: https://api.example/seen
