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
        expression: "{{ current_index == 0 or list_orders_output.body.next_cursor | default('', true) != '' }}"
      next_block_label: report
      loop_blocks:
        - block_type: http_request
          label: list_orders
          method: GET
          url: "{{ api }}/orders{{ '?cursor=' ~ (list_orders_output.body.next_cursor | urlencode) if current_index > 0 else '' }}"
          next_block_label: each_order
        - block_type: for_loop
          label: each_order
          loop_variable_reference: list_orders_output.body.orders
          complete_if_empty: true
          loop_blocks:
            - block_type: http_request
              label: book
              method: POST
              url: '{{ api }}/ledger'
              body:
                order: '{{ current_value.id }}'
                cents: '{{ current_value.total | json }}'
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/reports'
      body:
        state: done
