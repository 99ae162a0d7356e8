# The finally block terminates a run that failed.
title: finally_terminates_failure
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
  - block_type: terminate
    label: tidy
    reason: x
  finally_block_label: tidy
