# Books each of the shop's orders in the ledger.
title: Book orders
workflow_definition:
  version: 2
  parameters:
    - parameter_type: workflow
      key: api
      workflow_parameter_type: string
      default_value: https://api.larch.example
  blocks:
    - block_type: http_request
      label: list_orders
      method: GET
      url: '{{ api }}/orders'
      next_block_label: each_order
    - block_type: for_loop
      label: each_order
      loop_variable_reference: list_orders_output.body.orders
      complete_if_empty: true
      next_block_label: report
      loop_blocks:
        - block_type: http_request
          label: book
          method: POST
          url: '{{ api }}/ledger'
          body:
            order: '{{ current_value.id }}'
            cents: '{{ current_value.total | json }}'
            review: "{{ 'board' if current_value.total >= 240000 else 'lead' if current_value.total >= 37500 else 'none' }}"
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/reports'
      body:
        state: done
