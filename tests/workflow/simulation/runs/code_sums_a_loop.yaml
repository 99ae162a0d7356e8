# Code reads the output of a loop, and changes an output in place.
title: code_sums_a_loop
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
    - block_type: http_request
      label: one
      url: '{{ api }}/one'
  - block_type: http_request
    label: rows
    url: '{{ api }}/rows'
  - block_type: code
    label: total
    code: 'rows_output[''body''].sort()

      return {''sum'': sum(p[0][''output_value''][''body''][''n''] for p in each_output),
      ''key'': each_output[0][0][''output_parameter''].key}'
    parameter_keys:
    - each_output
    - rows_output
  - block_type: http_request
    label: send
    method: POST
    url: '{{ api }}/send'
    body:
      t: '{{ total_output | json }}'
      changed: '{{ rows_output.body }}'
      copy: '{{ rows.body }}'
