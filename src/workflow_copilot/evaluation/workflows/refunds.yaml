# Started by the help desk when a customer asks for their money back.
title: Refund an order
workflow_definition:
  version: 2
  finally_block_label: log_result
  parameters:
    - parameter_type: workflow
      key: order_id
      workflow_parameter_type: string
    - parameter_type: workflow
      key: approval_limit
      workflow_parameter_type: float
      default_value: 200  # in euros
    - parameter_type: aws_secret
      key: shop_token
      aws_key: SHOP_API_TOKEN
    - parameter_type: credential
      key: admin_login
      credential_id: cred_902114
  blocks:
    - block_type: http_request
      label: get_order
      next_block_label: needs_approval
      url: https://shop.fernhill.example/api/orders/{{ order_id }}
      headers:
        Authorization: Bearer {{ shop_token }}
      parameter_keys: [shop_token]

    # The auditors ask for this.
    - block_type: conditional
      label: needs_approval
      next_block_label: sign_in
      branch_conditions:
        - criteria:
            expression: "{{ get_order_output.body.total > approval_limit }}"
          next_block_label: ask_manager
        - is_default: true
          next_block_label: sign_in

    - block_type: human_interaction
      label: ask_manager
      next_block_label: sign_in
      recipients: [manager@fernhill.example]
      subject: Refund order {{ order_id }}?
      instructions: The customer wants {{ get_order_output.body.total }} euros back.

    - block_type: login
      label: sign_in
      next_block_label: issue_refund
      url: https://shop.fernhill.example/admin
      parameter_keys: [admin_login]

    - block_type: navigation
      label: issue_refund
      next_block_label: email_customer
      navigation_goal: Open order {{ order_id }} and refund it in full to the original payment method.
      complete_criterion: The page says that the refund was issued.

    - block_type: send_email
      label: email_customer
      sender: help@fernhill.example
      recipients: ["{{ get_order_output.body.customer.email }}"]
      subject: Your refund is on its way
      body: Dear {{ get_order_output.body.customer.name }}, we have refunded order {{ order_id }}.

    # Runs last, whatever happened.
    - block_type: http_request
      label: log_result
      method: POST
      url: https://helpdesk.fernhill.example/hooks/refunds
      body:
        order: "{{ order_id }}"
        run: "{{ workflow_run_id }}"
