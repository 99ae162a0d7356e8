# A while_loop inside a for_loop reads the item.
title: while_in_for
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: for_loop
    label: each
    loop_variable_reference: '[5, 6]'
    loop_blocks:
    - block_type: http_request
      label: mark
      method: POST
      url: '{{ api }}/mark'
      body:
        i: '{{ current_value }}'
    - block_type: while_loop
      label: again
      condition:
        expression: '{{ current_index < 1 or (current_index < 2 and current_value
          == 5) }}'
      loop_blocks:
      - block_type: http_request
        label: send
        method: POST
        url: '{{ api }}/send'
        body:
          v: '{{ current_value }}'
          i: '{{ current_index }}'
          own: '{{ send.current_index }}'
          loop: '{{ again is defined }}'
