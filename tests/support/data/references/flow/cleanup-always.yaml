# Exports the stock while it is locked against changes.
title: Export stock
workflow_definition:
  version: 2
  finally_block_label: if_locked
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
      next_block_label: read_stock
    - block_type: http_request
      label: read_stock
      method: GET
      url: '{{ api }}/stock'
      next_block_label: export
    - block_type: http_request
      label: export
      method: POST
      url: '{{ api }}/exports'
      body:
        rows: '{{ read_stock_output.body.rows | json }}'
    - block_type: for_loop
      label: if_locked
      loop_variable_reference: ([1] if lock_output.status_code | default(0) in range(200, 300) else [])
      complete_if_empty: true
      loop_blocks:
        - block_type: http_request
          label: unlock
          method: DELETE
          url: '{{ api }}/locks/{{ lock_output.body.id }}'
