# A validation that no task precedes is terminated, even if it does not look at the page.
title: validation_first
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: validation, label: ok, complete_criterion: Finish., without_page_information: true}
