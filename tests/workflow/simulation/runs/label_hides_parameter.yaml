# A block has the label of a parameter.
title: label_hides_parameter
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: order
    workflow_parameter_type: json
    default_value:
      id: 7
  blocks:
  - block_type: http_request
    label: before
    method: POST
    url: '{{ api }}/before'
    body:
      a: '{{ order.id }}'
  - block_type: http_request
    label: order
    method: POST
    url: '{{ api }}/order'
    body:
      a: '{{ order.id }}'
      b: '{{ order }}'
  - block_type: http_request
    label: after
    method: POST
    url: '{{ api }}/after'
    body:
      a: '{{ order.id }}'
      b: '{{ order.status_code }}'
