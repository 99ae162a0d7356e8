# The system prompt has no loop variables, and is rendered until that first succeeds.
title: system_prompt_once
workflow_definition:
  workflow_system_prompt: 'Mind {{ current_value.id if ask is undefined }} {{ late.status.upper().x.y if late is defined }}'
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - block_type: for_loop
    label: each
    loop_variable_reference: "{{ [dict(id=1)] }}"
    loop_blocks:
    - {block_type: goto_url, label: early, url: '{{ api }}/page', continue_on_failure: true}
  - {block_type: goto_url, label: ask, url: '{{ api }}/page', ignore_workflow_system_prompt: true}
  - {block_type: goto_url, label: late, url: '{{ api }}/page'}
  - {block_type: goto_url, label: last, url: '{{ api }}/page'}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      early: "{{ 'missing' if early_output is undefined else 'null' if early_output is none else early_output.status | default('only a reason') }}"
      ask: "{{ 'missing' if ask_output is undefined else 'null' if ask_output is none else ask_output.status | default('only a reason') }}"
      late: "{{ 'missing' if late_output is undefined else 'null' if late_output is none else late_output.status | default('only a reason') }}"
      last: "{{ 'missing' if last_output is undefined else 'null' if last_output is none else last_output.status | default('only a reason') }}"
