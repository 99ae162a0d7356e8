# Exports the stock while it is locked against changes.
title: Export stock
workflow_definition:
  version: 2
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
      url: '{{ api }}/stock-snapshots'
      body:
        layout: rows-2
        lock: '{{ lock_output.body.id }}'
        lines: '{{ read_stock_output.body.rows | json }}'
      next_block_label: unlock
    - block_type: http_request
      label: unlock
      method: DELETE
      url: '{{ api }}/locks/{{ lock_output.body.id }}'
