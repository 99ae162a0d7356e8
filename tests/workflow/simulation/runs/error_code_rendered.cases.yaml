cases:
- name: error code rendered
  parameters: {n: 1, api: 'https://api.example'}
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
      body: {v0: <True>, v1: <False>, v2: <True>, v3: <True>, v4: <True>, v5: '<declared_error_code,errors,failure_category,failure_reason,status>',
        v6: <1>}
      url: https://api.example/seen
