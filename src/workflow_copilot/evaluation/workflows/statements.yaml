# Sends each customer a statement.
title: Send statements
workflow_definition:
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
    - block_type: for_loop
      label: each_customer
      loop_variable_reference: list_customers_output.body.customers
      complete_if_empty: true
      loop_blocks:
        - block_type: http_request
          label: list_invoices
          method: GET
          url: '{{ api }}/customers/{{ current_value.id }}/invoices'
        - block_type: http_request
          label: send_statement
          method: POST
          url: '{{ api }}/statements'
          body:
            customer: '{{ current_value.id }}'
            invoices: '{{ list_invoices_output.body.invoices | length | json }}'
