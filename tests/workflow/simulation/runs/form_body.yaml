# A body with a content type that is not JSON.
title: form_body
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: http_request
    label: form
    method: POST
    url: '{{ api }}/form'
    body:
      a: x y
      n: 1
      z: null
      l:
      - 1
      - true
      d:
        k: 1
        j: 2
    headers:
      Content-Type: application/x-www-form-urlencoded
  - block_type: http_request
    label: empty
    method: POST
    url: '{{ api }}/empty'
  - block_type: http_request
    label: nothing
    method: POST
    url: '{{ api }}/nothing'
    body: {}
