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
          url: '{{ api }}/v2/journal-entries'
          body:
            source:
              kind: shop_order
              ref: '{{ current_value.id }}'
            side: "{{ 'debit' if current_value.total < 0 else 'credit' }}"
            minor_units: '{{ current_value.total | abs | json }}'
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/reports'
      body:
        state: done
