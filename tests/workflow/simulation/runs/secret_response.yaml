# A secret from one answer goes into later requests.
title: secret_response
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: http_request
    label: token
    url: '{{ api }}/token'
    secret_response_paths:
    - key
  - block_type: http_request
    label: send
    method: POST
    url: '{{ api }}/send'
    body:
      a: '{{ token_output.body.key }}'
      b: '{{ token_output.body | json }}'
      c: x {{ token.body.key }}
    headers:
      X-Key: Bearer {{ token_output.body.key }}
  - block_type: http_request
    label: echo
    method: POST
    url: '{{ api }}/echo'
    body:
      a: '{{ send_output.request_body.c }}'
      b: '{{ send_output.body.same }}'
