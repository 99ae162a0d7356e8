title: mail_gmail
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: to, workflow_parameter_type: json}
  blocks:
  - block_type: send_email
    label: mail
    continue_on_failure: true
    transport: gmail
    credential_id: goac_1
    recipients: ['{{ to.address }}']
    subject: Hi
    body: '{{ to.name.first }}'
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {ok: '{{ mail_output.success }}', by: '{{ mail_output.transport }}'}
