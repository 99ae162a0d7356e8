# The finally block is a loop that ends empty.
title: finally_is_a_loop
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: http_request
    label: first
    method: POST
    url: '{{ api }}/first'
  - block_type: for_loop
    label: tidy
    loop_variable_reference: '[]'
    loop_blocks:
    - block_type: http_request
      label: x
      method: POST
      url: '{{ api }}/x'
  finally_block_label: tidy
