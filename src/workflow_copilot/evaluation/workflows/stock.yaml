# Exports the stock while it is locked against changes.
title: Export stock
workflow_definition:
  parameters:
    - parameter_type: workflow
      key: api
      workflow_parameter_type: string
      default_value: https://api.larch.example
  blocks:
    - block_type: http_request
      label: lock
      method: POST
      url: '{{ api }}/locks'
      body:
        scope: stock
    - block_type: http_request
      label: read_stock
      method: GET
      url: '{{ api }}/stock'
    - block_type: http_request
      label: export
      method: POST
      url: '{{ api }}/exports'
      body:
        rows: '{{ read_stock_output.body.rows | json }}'
    - block_type: http_request
      label: unlock
      method: DELETE
      url: '{{ api }}/locks/{{ lock_output.body.id }}'
