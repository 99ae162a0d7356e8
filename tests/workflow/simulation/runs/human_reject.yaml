title: human_reject
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  finally_block_label: last
  retry_policy:
    retry_on:
    - {status: canceled}
  blocks:
  - block_type: human_interaction
    label: approve
    continue_on_failure: true
    sender: sender@example.com
    recipients: [ada@example.com]
    subject: Order
    body: A new order
    instructions: Please approve
  - block_type: http_request
    label: after
    method: POST
    url: '{{ api }}/after'
    body: {ok: '{{ approve_output.success }}'}
  - block_type: http_request
    label: last
    method: POST
    url: '{{ api }}/last'
    body: {}
