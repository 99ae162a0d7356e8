# A page that does not load leaves a null output. Another failure leaves the usual fields.
title: nav_error_output
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: navigation, label: go, url: '{{ api }}/page/broken', navigation_goal: Finish., continue_on_failure: true}
  - {block_type: navigation, label: stuck, url: '{{ api }}/page', navigation_goal: Break down., continue_on_failure: true}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      status: "{{ go_output.status }}"
      other: "{{ stuck_output.status }}"
