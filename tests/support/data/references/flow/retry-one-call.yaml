# Pays a supplier at a quoted rate, and tells them.
title: Pay a supplier
workflow_definition:
  version: 2
  parameters:
    - parameter_type: workflow
      key: api
      workflow_parameter_type: string
      default_value: https://api.larch.example
  blocks:
    - block_type: http_request
      label: get_quote
      method: POST
      url: '{{ api }}/quotes'
      body:
        supplier: s1
      next_block_label: attempts
    - block_type: while_loop
      label: attempts
      condition:
        expression: '{{ current_index == 0 or (current_index < 3 and pay_output.status_code == 503) }}'
      next_block_label: is_paid
      loop_blocks:
        - block_type: http_request
          label: pay
          method: POST
          url: '{{ api }}/payments'
          body:
            quote: '{{ get_quote_output.body.id }}'
          continue_on_failure: true
    - block_type: conditional
      label: is_paid
      branch_conditions:
        - criteria:
            expression: '{{ pay_output.status_code | default(0) in range(200, 300) }}'
          next_block_label: notify
        - is_default: true
          next_block_label: give_up
    - block_type: terminate
      label: give_up
      reason: The payment was not made.
    - block_type: http_request
      label: notify
      method: POST
      url: '{{ api }}/notices'
      body:
        payment: '{{ pay_output.body.id }}'
