title: login in approval session
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: acct
    workflow_parameter_type: credential_id
  blocks:
  - block_type: conditional
    label: which
    branch_conditions:
    - criteria:
        criteria_type: jinja2_template
        expression: '{{ false }}'
      next_block_label: ask
    - is_default: true
      next_block_label: enter
  - block_type: human_interaction
    label: ask
    timeout_seconds: 1
    sender: sender@example.com
    recipients:
    - a@example.com
    subject: S
    body: ask
    next_block_label: null
  - block_type: login
    label: enter
    url: '{{ api }}/page/a'
    navigation_goal: Finish.
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ enter_output.status }}>
