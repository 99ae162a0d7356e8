# The tasks of a task_v2 do not count for a validation.
title: validation_after_task_v2
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: task_v2, label: plan, url: '{{ api }}/page', prompt: Finish.}
  - {block_type: validation, label: ok, complete_criterion: Finish.}
