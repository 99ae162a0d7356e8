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
          label: hold
          method: POST
          url: '{{ api }}/orders/{{ current_value.id }}/hold'
          next_block_label: book
        - block_type: http_request
          label: book
          method: POST
          url: '{{ api }}/ledger'
          body:
            order: '{{ current_value.id }}'
            cents: '{{ current_value.total | json }}'
          continue_on_failure: true
          next_block_label: release
        - block_type: http_request
          label: release
          method: DELETE
          url: '{{ api }}/orders/{{ current_value.id }}/hold'
          next_block_label: is_booked
        - block_type: conditional
          label: is_booked
          branch_conditions:
            - criteria:
                expression: '{{ book_output.status_code | default(0) in range(200, 300) }}'
              next_block_label: null
            - is_default: true
              next_block_label: give_up
        - block_type: terminate
          label: give_up
          reason: An order could not be booked.
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/reports'
      body:
        state: done
