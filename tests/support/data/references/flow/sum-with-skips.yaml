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
      loop_variable_reference: "(list_customers_output.body.customers | rejectattr('closed') | list)"
      complete_if_empty: true
      next_block_label: report
      loop_blocks:
        - block_type: http_request
          label: list_invoices
          method: GET
          url: '{{ api }}/customers/{{ current_value.id }}/invoices'
          next_block_label: send_statement
        - block_type: http_request
          label: send_statement
          method: POST
          url: '{{ api }}/statements'
          body:
            customer: '{{ current_value.id }}'
            invoices: '{{ list_invoices_output.body.invoices | length | json }}'
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/reports'
      body:
        owed_cents: "{{ each_customer_output | map('first') | map(attribute='output_value.body.invoices') | sum(start=[]) | rejectattr('paid') | sum(attribute='cents') | json }}"
