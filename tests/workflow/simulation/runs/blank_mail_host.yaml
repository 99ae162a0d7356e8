title: blank mail host
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: send_email
    label: mail
    custom_smtp_host: '{{ nope }}'
    custom_smtp_port: 587
    custom_smtp_username: u
    custom_smtp_password: '{{ api }}'
    sender: sender@example.com
    recipients:
    - a@example.com
    subject: S
    body: B
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ mail_output is defined }}>
      v1: <{{ mail_output is none }}>
      v2: <{{ mail_output is mapping }}>
      v3: <{{ mail is defined }}>
      v4: <{{ 'mail' in workflow_run_outputs }}>
