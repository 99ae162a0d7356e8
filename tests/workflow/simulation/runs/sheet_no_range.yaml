title: sheet_no_range
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: google_sheets_read, label: read, continue_on_failure: true, spreadsheet_url: 'https://docs.google.com/spreadsheets/d/1AbCdEfGhIjKlMnOpQrStUvWxYz/edit',
    credential_id: goac_1}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {left: '{{ read_output is defined }}'}
