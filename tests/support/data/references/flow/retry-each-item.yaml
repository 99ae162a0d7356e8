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
        - block_type: code
          label: order
          code: return json.loads({{ current_value | tojson | tojson }})
          next_block_label: attempts
        - block_type: while_loop
          label: attempts
          condition:
            expression: '{{ current_index == 0 or (current_index < 3 and book_output.status_code == 429) }}'
          next_block_label: is_booked
          loop_blocks:
            - block_type: http_request
              label: book
              method: POST
              url: '{{ api }}/ledger'
              body:
                order: '{{ order_output.id }}'
                cents: '{{ order_output.total | json }}'
              continue_on_failure: true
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
