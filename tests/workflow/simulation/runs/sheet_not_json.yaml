title: sheet_not_json
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: name, workflow_parameter_type: string}
  - {parameter_type: workflow, key: sheet, workflow_parameter_type: string, default_value: 'https://docs.google.com/spreadsheets/d/1AbCdEfGhIjKlMnOpQrStUvWxYz/edit'}
  blocks:
  - {block_type: google_sheets_write, label: save, spreadsheet_url: '{{ sheet }}', credential_id: goac_1, sheet_name: A, values: '[["{{
      name }}"]]'}
