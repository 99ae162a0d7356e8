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
        - block_type: code
          label: customer
          code: return json.loads({{ current_value | tojson | tojson }})
          next_block_label: list_invoices
        - block_type: http_request
          label: list_invoices
          method: GET
          url: '{{ api }}/customers/{{ current_value.id }}/invoices'
          next_block_label: each_late
        - block_type: for_loop
          label: each_late
          loop_variable_reference: "(list_invoices_output.body.invoices | selectattr('days_late') | selectattr('days_late', 'gt', 30) | list)"
          complete_if_empty: true
          next_block_label: send_statement
          loop_blocks:
            - block_type: http_request
              label: remind
              method: POST
              url: '{{ api }}/reminders'
              body:
                name: '{{ customer_output.name }}'
                invoice: '{{ current_value.id }}'
        - block_type: http_request
          label: send_statement
          method: POST
          url: '{{ api }}/statements'
          body:
            customer: '{{ customer_output.id }}'
            invoices: '{{ list_invoices_output.body.invoices | length | json }}'
