title: trigger by key
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: child
    workflow_parameter_type: string
  blocks:
  - block_type: workflow_trigger
    label: go
    workflow_permanent_id: child
    wait_for_completion: false
    payload:
      x:
      - 1
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ go_output is defined }}>
      v1: <{{ go_output is none }}>
      v2: <{{ go_output is mapping }}>
      v3: <{{ go is defined }}>
      v4: <{{ 'go' in workflow_run_outputs }}>
      v5: <{{ (go_output or {}) | list | sort | join(",") }}>
