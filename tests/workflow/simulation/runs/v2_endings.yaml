# A task_v2 has its usual fields after a failure, unless it could not begin.
title: v2_endings
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: task_v2, label: no_prompt, url: '{{ api }}/page', prompt: '{{ missing }}', continue_on_failure: true}
  - {block_type: task_v2, label: bad_url, url: 'http://', prompt: Finish., continue_on_failure: true}
  - {block_type: task_v2, label: quits, url: '{{ api }}/page', prompt: Give up., continue_on_failure: true}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      no_prompt: "{{ 'missing' if no_prompt_output is undefined else 'null' if no_prompt_output is none else no_prompt_output.status | default('only a reason') }}"
      bad_url: "{{ 'missing' if bad_url_output is undefined else 'null' if bad_url_output is none else bad_url_output.status | default('only a reason') }}"
      quits: "{{ 'missing' if quits_output is undefined else 'null' if quits_output is none else quits_output.status | default('only a reason') }}"
