# A task_v2 does not look its url up as a parameter's key.
title: v2_url_key
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: site, workflow_parameter_type: string, default_value: '{{ api }}/page'}
  blocks:
  - {block_type: task_v2, label: plan, prompt: Finish., url: site}
