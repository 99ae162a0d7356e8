# runs.json holds what Skyvern did with this. `python -m conformance.replay --record` writes it.
title: Ship orders, signed in
workflow_definition:
  version: 2
  finally_block_label: report
  parameters:
    - {parameter_type: workflow, key: shop, workflow_parameter_type: string}
    - {parameter_type: credential, key: login, credential_id: cred_1}
  blocks:
    - block_type: http_request
      label: sign_in
      method: POST
      url: "{{ shop }}/session"
      parameter_keys: [login]
      body: {user: "{{ login.username }}", password: "{{ login.password }}", day: "{{ current_date }}"}
      secret_response_paths: [token]
      next_block_label: list_orders
    - block_type: http_request
      label: list_orders
      url: "{{ shop }}/orders"
      headers: {Authorization: "Bearer {{ sign_in_output.body.token }}"}
      next_block_label: count
    - block_type: code
      label: count
      parameter_keys: [list_orders_output]
      code: |
        orders = list_orders_output["body"]["orders"]
        total = len(orders)
      next_block_label: each_order
    - block_type: for_loop
      label: each_order
      loop_variable_reference: count_output.orders
      loop_blocks:
        - block_type: conditional
          label: is_gift
          branch_conditions:
            - criteria: {criteria_type: jinja2_template, expression: "{{ current_value.id == 'gift' }}"}
              next_block_label: wrap
            - {is_default: true, next_block_label: ship}
        - block_type: http_request
          label: wrap
          method: POST
          url: "{{ shop }}/wrap"
          body: {order: "{{ current_value.id }}"}
          next_block_label: ship
        - block_type: http_request
          label: ship
          method: POST
          url: "{{ shop }}/ship"
          body: {order: "{{ current_value.id }}"}
          continue_on_failure: true
    - block_type: http_request
      label: report
      method: POST
      url: "{{ shop }}/report"
      body: {total: "{{ count_output.total | json }}"}
