title: login blank credential
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: acct
    workflow_parameter_type: credential_id
  blocks:
  - block_type: login
    label: enter
    url: '{{ nope.x.y }}'
    navigation_goal: Finish.
    parameter_keys:
    - acct
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ enter_output is defined }}>
      v1: <{{ enter_output is none }}>
      v2: <{{ enter_output is mapping }}>
      v3: <{{ enter is defined }}>
      v4: <{{ 'enter' in workflow_run_outputs }}>
      v5: <{{ (enter_output or {}) | list | sort | join(",") }}>
      v6: <{{ acct is none }}>
