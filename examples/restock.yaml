# Orders a part when its stock is low, once a buyer has approved.
title: Restock a part
workflow_definition:
  version: 2
  finally_block_label: report
  parameters:
    - parameter_type: workflow
      key: part_number
      workflow_parameter_type: string
    - parameter_type: workflow
      key: minimum_stock
      workflow_parameter_type: integer
      default_value: 20
    - parameter_type: aws_secret
      key: warehouse_token
      aws_key: WAREHOUSE_API_TOKEN
    - parameter_type: credential
      key: shop_login
      credential_id: cred_987654321
  blocks:
    - block_type: http_request
      label: read_stock
      next_block_label: is_low
      url: https://warehouse.example.com/api/parts/{{ part_number | urlencode }}
      headers:
        Authorization: Bearer {{ warehouse_token }}
      parameter_keys: [warehouse_token]

    - block_type: conditional
      label: is_low
      branch_conditions:
        - criteria:
            expression: "{{ read_stock_output.body.in_stock < minimum_stock }}"
          next_block_label: ask_buyer
        - is_default: true  # enough in stock: nothing to do

    - block_type: human_interaction
      label: ask_buyer
      next_block_label: sign_in
      recipients: [buyer@example.com]
      subject: Order more of {{ part_number }}?
      instructions: Only {{ read_stock_output.body.in_stock }} are left.

    - block_type: login
      label: sign_in
      next_block_label: place_order
      url: https://parts.example.com/sign-in
      parameter_keys: [shop_login]

    - block_type: navigation
      label: place_order
      navigation_goal: |
        Order {{ minimum_stock * 2 }} of part {{ part_number }}, to the saved address.
        You are done when an order number is shown.
      terminate_criterion: The part is out of stock or no longer sold.

    # Runs last, whether or not the blocks above succeeded.
    - block_type: http_request
      label: report
      method: POST
      url: https://warehouse.example.com/api/restock-runs
      body:
        part: "{{ part_number }}"
        run: "{{ workflow_run_id }}"
        order_status: "{{ place_order_output.status if place_order_output is defined else 'none' }}"
