title: human_timeout
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - block_type: human_interaction
    label: approve
    continue_on_failure: true
    sender: sender@example.com
    recipients: [ada@example.com]
    subject: Order
    body: A new order
    instructions: Please approve
    timeout_seconds: 1
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {ok: '{{ approve_output.success }}'}
