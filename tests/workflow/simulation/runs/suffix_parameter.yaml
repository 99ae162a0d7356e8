# A parameter called original_filename takes the built-in name's place, and any filter.
title: suffix_parameter
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: original_filename, workflow_parameter_type: string, default_value: bill}
  blocks:
  - {block_type: task, label: get, url: '{{ api }}/page', download_suffix: '{{ original_filename | upper }}'}
