# Pays a supplier at a quoted rate, and tells them.
title: Pay a supplier
workflow_definition:
  version: 2
  parameters:
    - parameter_type: workflow
      key: api
      workflow_parameter_type: string
      default_value: https://api.larch.example
  blocks:
    - block_type: http_request
      label: get_quote
      method: POST
      url: '{{ api }}/quotes'
      body:
        supplier: s1
      next_block_label: pay
    - block_type: http_request
      label: pay
      method: POST
      url: '{{ api }}/payments'
      body:
        quote: '{{ get_quote_output.body.id }}'
      next_block_label: notify
    - block_type: http_request
      label: notify
      method: PUT
      url: '{{ api }}/payments/{{ pay_output.body.id }}/remittance'
      body:
        channel: supplier_portal
        quote_ref: '{{ get_quote_output.body.id }}'
