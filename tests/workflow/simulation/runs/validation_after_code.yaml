# Code counts as a task, so a validation after it fails on the blank page, and is not terminated.
title: validation_after_code
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: code, label: calc, code: x = 1}
  - {block_type: validation, label: ok, complete_criterion: Finish.}
