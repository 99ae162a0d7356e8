title: terminate_code
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: item, workflow_parameter_type: json}
  finally_block_label: tell
  blocks:
  - {block_type: terminate, label: stop, reason: Sold out, error_code: '{{ item.code.upper() }}'}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {dropped: '{{ stop_output.error_code_dropped is defined }}'}
