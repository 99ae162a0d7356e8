title: mail_half_login
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - block_type: send_email
    label: mail
    continue_on_failure: true
    sender: sender@example.com
    custom_smtp_host: 127.0.0.1
    custom_smtp_port: 2525
    recipients: [ada@example.com]
    subject: Hi
    body: Hello
    custom_smtp_username: robot
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {ok: '{{ mail_output.success }}'}
