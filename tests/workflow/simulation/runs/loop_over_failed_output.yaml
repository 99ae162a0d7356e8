# Loops go over a failed output and a path through extracted_information.
title: loop_over_failed_output
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: code
    label: make
    code: 'return {''extracted_information'': {''rows'': None, ''results'': [1, 2]}}'
    parameter_keys: []
  - block_type: for_loop
    label: a
    loop_variable_reference: make_output.extracted_information.rows
    loop_blocks:
    - block_type: http_request
      label: x
      method: POST
      url: '{{ api }}/x'
      body:
        v: '{{ current_value }}'
    continue_on_failure: true
  - block_type: for_loop
    label: b
    loop_over_parameter_key: make_output
    loop_blocks:
    - block_type: http_request
      label: y
      method: POST
      url: '{{ api }}/y'
      body:
        v: '{{ current_value }}'
    continue_on_failure: true
  - block_type: for_loop
    label: c
    loop_variable_reference: make_output
    loop_blocks:
    - block_type: http_request
      label: z
      method: POST
      url: '{{ api }}/z'
      body:
        v: '{{ current_value }}'
    continue_on_failure: true
  - block_type: for_loop
    label: d
    loop_variable_reference: make_output.extracted_information.none
    loop_blocks:
    - block_type: http_request
      label: w
      method: POST
      url: '{{ api }}/w'
    continue_on_failure: true
  - block_type: http_request
    label: end
    method: POST
    url: '{{ api }}/end'
    body:
      d: '{{ d_output is defined }}'
