# True is given for a text parameter.
title: boolean_for_text
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: word
    workflow_parameter_type: string
  - parameter_type: workflow
    key: n
    workflow_parameter_type: float
  blocks:
  - block_type: http_request
    label: send
    method: POST
    url: '{{ api }}/send'
    body:
      word: '{{ word }}'
      n: '{{ n }}'
