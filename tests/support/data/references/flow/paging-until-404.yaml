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
    - block_type: while_loop
      label: each_page
      condition:
        expression: '{{ current_index == 0 or list_orders_output.status_code == 200 }}'
      next_block_label: reached_the_end
      loop_blocks:
        - block_type: http_request
          label: list_orders
          method: GET
          url: '{{ api }}/orders?page={{ current_index + 1 }}'
          continue_on_failure: true
          next_block_label: each_order
        - block_type: for_loop
          label: each_order
          loop_variable_reference: (list_orders_output.body.orders if list_orders_output.status_code == 200 else [])
          complete_if_empty: true
          loop_blocks:
            - block_type: http_request
              label: book
              method: POST
              url: '{{ api }}/ledger'
              body:
                order: '{{ current_value.id }}'
                cents: '{{ current_value.total | json }}'
    - block_type: conditional
      label: reached_the_end
      branch_conditions:
        - criteria:
            expression: '{{ list_orders_output.status_code == 404 }}'
          next_block_label: report
        - is_default: true
          next_block_label: give_up
    - block_type: terminate
      label: give_up
      reason: A page could not be read.
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/reports'
      body:
        state: done
