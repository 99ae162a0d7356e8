# A loop goes over a context parameter of the loop around it.
title: nested_contexts
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: rows
    workflow_parameter_type: json
    default_value:
    - id: 1
      tags:
      - t: a
      - t: b
    - id: 2
      tags: []
    - id: 3
      tags:
      - x
  - parameter_type: context
    key: tags
    source_parameter_key: rows
  - parameter_type: context
    key: id
    source_parameter_key: rows
  - parameter_type: context
    key: t
    source_parameter_key: tags
  blocks:
  - block_type: for_loop
    label: each
    loop_over_parameter_key: rows
    loop_blocks:
    - block_type: for_loop
      label: inner
      loop_over_parameter_key: tags
      complete_if_empty: true
      loop_blocks:
      - block_type: http_request
        label: send
        method: POST
        url: '{{ api }}/send'
        body:
          v: '{{ current_value }}'
          t: '{{ t }}'
          id: '{{ id }}'
        parameter_keys:
        - t
        - id
      continue_on_failure: true
    - block_type: http_request
      label: after
      method: POST
      url: '{{ api }}/after'
      body:
        t: '{{ t }}'
        id: '{{ id }}'
        tags: '{{ tags }}'
      parameter_keys:
      - id
  - block_type: http_request
    label: end
    method: POST
    url: '{{ api }}/end'
    body:
      t: '{{ t }}'
      id: '{{ id }}'
