title: inbox_no_account
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: email_inbox, label: read, continue_on_failure: true, email_client: gmail, credential_id: goac_1}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {left: '{{ read_output is defined }}'}
