cases:
- name: judged branch without page
  parameters: {k: 7, api: 'https://api.example'}
  blocks:
    which:
      output: {branch_index: 0}
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [which, see]
    requests:
    - method: POST
      body: {v0: <True>}
      url: https://api.example/seen
