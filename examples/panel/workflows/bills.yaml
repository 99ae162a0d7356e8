title: Bill a customer's orders
description: Read each open order of a customer, and bill it in the ledger
workflow_definition:
  parameters:
    - {parameter_type: workflow, key: customer, workflow_parameter_type: string}
  blocks:
    - block_type: http_request
      label: list_orders
      url: https://shop.example/customers/{{ customer }}/orders
    - block_type: for_loop
      label: each_order
      loop_variable_reference: list_orders_output.body.orders
      loop_blocks:
        - block_type: http_request
          label: read_order
          url: https://shop.example/orders/{{ current_value }}
        - block_type: http_request
          label: bill
          method: POST
          url: https://ledger.example/bills
          body:
            order: "{{ current_value }}"
            total: "{{ read_order_output.body.total }}"
