title: described list without page
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: for_loop
    label: each
    loop_variable_reference: every product on the page
    loop_blocks:
    - block_type: http_request
      label: s
      method: POST
      url: '{{ api }}/seen'
      body:
        v0: <{{ 1 }}>
    continue_on_failure: true
    next_block_label: ok
  - block_type: validation
    label: ok
    complete_criterion: Finish.
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ each_output is defined }}>
      v1: <{{ each_output is none }}>
      v2: <{{ each_output is mapping }}>
      v3: <{{ each is defined }}>
      v4: <{{ 'each' in workflow_run_outputs }}>
      v5: <{{ ok_output is defined }}>
      v6: <{{ ok_output is none }}>
      v7: <{{ ok_output is mapping }}>
      v8: <{{ ok is defined }}>
      v9: <{{ 'ok' in workflow_run_outputs }}>
