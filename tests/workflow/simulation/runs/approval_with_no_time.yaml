title: approval with no time
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: human_interaction
    label: ask
    timeout_seconds: 0
    sender: sender@example.com
    recipients:
    - a@example.com
    subject: S
    body: ask
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ ask_output.success }}>
