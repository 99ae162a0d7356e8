title: Ship new orders
description: Ask the shop for its open orders, and have each one shipped
workflow_definition:
  parameters:
    - parameter_type: workflow
      key: shop
      workflow_parameter_type: string
  blocks:
    - block_type: http_request
      label: list_orders
      url: "{{ shop }}/orders"
    - block_type: for_loop
      label: each_order
      loop_variable_reference: list_orders_output.body.orders
      loop_blocks:
        - block_type: http_request
          label: ship
          method: POST
          url: "{{ shop }}/ship"
          body:
            order: "{{ current_value.id }}"
