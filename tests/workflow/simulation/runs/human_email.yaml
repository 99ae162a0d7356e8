title: human_email
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: to, workflow_parameter_type: string, default_value: ada@example.com}
  - {parameter_type: workflow, key: subject, workflow_parameter_type: string, default_value: Hi}
  blocks:
  - block_type: human_interaction
    label: approve
    continue_on_failure: true
    sender: sender@example.com
    recipients: ['{{ to }}']
    subject: '{{ subject }}'
    body: A new order
    instructions: Please approve
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {left: '{{ approve_output is defined }}'}
