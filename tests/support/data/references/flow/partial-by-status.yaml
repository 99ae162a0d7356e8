# Sends each customer a statement.
title: Send statements
workflow_definition:
  version: 2
  parameters:
    - parameter_type: workflow
      key: api
      workflow_parameter_type: string
      default_value: https://api.larch.example
  blocks:
    - block_type: http_request
      label: list_customers
      method: GET
      url: '{{ api }}/customers'
      next_block_label: each_customer
    - block_type: for_loop
      label: each_customer
      loop_variable_reference: list_customers_output.body.customers
      complete_if_empty: true
      loop_blocks:
        - block_type: http_request
          label: list_invoices
          method: GET
          url: '{{ api }}/customers/{{ current_value.id }}/invoices'
          continue_on_failure: true
          next_block_label: is_known
        - block_type: conditional
          label: is_known
          branch_conditions:
            - criteria:
                expression: '{{ list_invoices_output.status_code in [200, 404] }}'
              next_block_label: send_statement
            - is_default: true
              next_block_label: alert
        - block_type: http_request
          label: send_statement
          method: POST
          url: '{{ api }}/statements'
          body:
            customer: '{{ current_value.id }}'
            invoices: '{{ (list_invoices_output.body.invoices | length if list_invoices_output.status_code == 200 else 0) | json }}'
        - block_type: http_request
          label: alert
          method: POST
          url: '{{ api }}/alerts'
          body:
            customer: '{{ current_value.id }}'
