# The first browser block fails without a url.
title: first_no_url
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: navigation, label: go, navigation_goal: Finish.}
