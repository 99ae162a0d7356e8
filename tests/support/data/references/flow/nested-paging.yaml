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
          next_block_label: each_page
        - block_type: while_loop
          label: each_page
          condition:
            expression: '{{ current_index == 0 or list_invoices_output.body.next_page is not none }}'
          next_block_label: send_statement
          loop_blocks:
            - block_type: http_request
              label: list_invoices
              method: GET
              url: '{{ api }}/customers/{{ customer_output.id }}/invoices?page={{ list_invoices_output.body.next_page if current_index > 0 else 1 }}'
        - block_type: http_request
          label: send_statement
          method: POST
          url: '{{ api }}/statements'
          body:
            customer: '{{ customer_output.id }}'
            invoices: "{{ each_page_output | map('first') | map(attribute='output_value.body.invoices') | map('length') | sum | json }}"
