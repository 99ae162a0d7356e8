# A login fails if its credential is null, but needs none that another block lists.
title: login_null_credential
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: creds, workflow_parameter_type: credential_id}
  blocks:
  - {block_type: login, label: bound, url: '{{ api }}/page', navigation_goal: Finish., parameter_keys: [creds], continue_on_failure: true}
  - {block_type: login, label: other, url: '{{ api }}/page', navigation_goal: Finish.}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      bound: "{{ 'missing' if bound_output is undefined else 'null' if bound_output is none else bound_output.status | default('only a reason') }}"
      other: "{{ 'missing' if other_output is undefined else 'null' if other_output is none else other_output.status | default('only a reason') }}"
