# The first task after a task_v2 does not load its url. A goto_url does, as part of its task.
title: url_after_task_v2
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: task_v2, label: plan, url: '{{ api }}/page', prompt: Finish.}
  - {block_type: goto_url, label: open, url: '{{ api }}/page/broken', continue_on_failure: true}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      open: "{{ 'missing' if open_output is undefined else 'null' if open_output is none else open_output.status | default('only a reason') }}"
