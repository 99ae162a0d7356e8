# Code lists an output and a context parameter that have no value.
title: code_lists_unset_key
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: row
    workflow_parameter_type: json
    default_value:
      name: a
  - parameter_type: context
    key: name
    source_parameter_key: row
  blocks:
  - block_type: code
    label: early
    code: return 1
    parameter_keys:
    - late_output
    continue_on_failure: true
  - block_type: code
    label: unfilled
    code: return 1
    parameter_keys:
    - name
    continue_on_failure: true
  - block_type: http_request
    label: late
    method: POST
    url: '{{ api }}/late'
    body:
      early: '{{ early_output }}'
      unfilled: '{{ unfilled_output }}'
