title: context of navigation
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: context
    key: c
    source_parameter_key: go_output
  blocks:
  - block_type: navigation
    label: go
    url: '{{ api }}/page/a'
    navigation_goal: Finish.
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
      v5: <{{ c is defined }}>
