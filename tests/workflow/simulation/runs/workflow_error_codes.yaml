# The workflow's error codes are rendered for each task, unless the block has the same code.
title: workflow_error_codes
workflow_definition:
  error_code_mapping: {NO_ORDER: 'Order {{ order.id }} is missing'}
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: task, label: own, url: '{{ api }}/page', error_code_mapping: {NO_ORDER: It is missing}}
  - {block_type: goto_url, label: open, url: '{{ api }}/page'}
