# Pays a supplier at a quoted rate, and tells them.
title: Pay a supplier
workflow_definition:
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
    - block_type: http_request
      label: pay
      method: POST
      url: '{{ api }}/payments'
      body:
        quote: '{{ get_quote_output.body.id }}'
    - block_type: http_request
      label: notify
      method: POST
      url: '{{ api }}/notices'
      body:
        payment: '{{ pay_output.body.id }}'
