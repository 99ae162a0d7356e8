title: judged branch then validation
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: conditional
    label: which
    branch_conditions:
    - criteria:
        criteria_type: prompt
        expression: Is it?
      next_block_label: s
    - criteria:
        criteria_type: jinja2_template
        expression: '{{ true }}'
      next_block_label: ok
    - is_default: true
      next_block_label: see
  - block_type: http_request
    label: s
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ 1 }}>
    next_block_label: see
  - block_type: validation
    label: ok
    complete_criterion: Finish.
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ ok_output is defined }}>
