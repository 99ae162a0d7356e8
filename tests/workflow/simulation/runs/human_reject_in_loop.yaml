title: human_reject_in_loop
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - block_type: for_loop
    label: each
    continue_on_failure: true
    next_loop_on_failure: true
    loop_variable_reference: '[1, 2, 3]'
    loop_blocks:
    - block_type: human_interaction
      label: approve
      continue_on_failure: true
      sender: sender@example.com
      recipients: [ada@example.com]
      subject: Order
      body: A new order
      instructions: Please approve
    - block_type: http_request
      label: tell
      method: POST
      url: '{{ api }}/tell'
      body: {n: '{{ current_value }}'}
  - block_type: http_request
    label: after
    method: POST
    url: '{{ api }}/after'
    body: {}
