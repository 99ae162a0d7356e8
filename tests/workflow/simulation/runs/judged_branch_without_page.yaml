title: judged branch without page
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: k
    workflow_parameter_type: integer
  blocks:
  - block_type: conditional
    label: which
    branch_conditions:
    - criteria:
        criteria_type: prompt
        expression: Is {{ k }} above 3?
      next_block_label: s
    - is_default: true
      next_block_label: see
  - block_type: http_request
    label: s
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ 1 }}>
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ which_output.evaluation_error is defined }}>
