# No flag gets past a terminate block.
title: terminate_with_flags
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: for_loop
    label: each
    loop_variable_reference: '[1, 2]'
    loop_blocks:
    - block_type: terminate
      label: stop
      reason: 'no'
      continue_on_failure: true
    - block_type: http_request
      label: inner
      method: POST
      url: '{{ api }}/inner'
    next_loop_on_failure: true
    continue_on_failure: true
  - block_type: http_request
    label: after
    method: POST
    url: '{{ api }}/after'
