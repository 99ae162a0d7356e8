cases:
- name: trigger in occupied session
  parameters: {child: wpid_614949020880700624, api: 'https://api.example'}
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
      body: {v0: <failed>, v1: <True>, v2: <False>, v3: <True>, v4: <True>, v5: <True>, v6: '<failure_reason,outputs,status,workflow_permanent_id,workflow_run_id>'}
      url: https://api.example/seen
