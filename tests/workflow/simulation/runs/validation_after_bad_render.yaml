# A block whose template fails makes no task.
title: validation_after_bad_render
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: goto_url, label: open, url: '{{ a.b }}', continue_on_failure: true}
  - {block_type: validation, label: ok, complete_criterion: Finish.}
