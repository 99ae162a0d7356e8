# Code gives text or a number, which a context parameter cannot take.
title: code_gives_text
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: context
    key: id
    source_parameter_key: number_output
  blocks:
  - block_type: code
    label: word
    code: return 'a'
    parameter_keys: []
  - block_type: code
    label: number
    code: return 3
    parameter_keys: []
    continue_on_failure: true
  - block_type: http_request
    label: send
    method: POST
    url: '{{ api }}/send'
    body:
      word: '{{ word_output | json }}'
      number: '{{ number_output | json }}'
      id: '{{ id }}'
