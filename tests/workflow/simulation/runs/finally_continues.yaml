# A finally block fails, with continue_on_failure.
title: finally_continues
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: http_request
    label: first
    method: POST
    url: '{{ api }}/first'
  - block_type: http_request
    label: tidy
    method: POST
    url: '{{ api }}/tidy'
    continue_on_failure: true
  finally_block_label: tidy
