title: judged loop without page
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: while_loop
    label: again
    condition:
      criteria_type: prompt
      expression: Is there more?
    loop_blocks:
    - block_type: http_request
      label: s
      method: POST
      url: '{{ api }}/seen'
      body:
        v0: <{{ 1 }}>
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ again_output is none }}>
