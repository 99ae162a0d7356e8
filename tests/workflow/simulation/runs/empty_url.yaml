# On an open page, a url that renders empty fails only a block that has no goal.
title: empty_url
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: goto_url, label: open, url: '{{ api }}/page'}
  - {block_type: navigation, label: go, url: '{{ missing }}', navigation_goal: Finish.}
  - {block_type: goto_url, label: again, url: '{{ missing }}', continue_on_failure: true}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      go: "{{ 'missing' if go_output is undefined else 'null' if go_output is none else go_output.status | default('only a reason') }}"
      again: "{{ 'missing' if again_output is undefined else 'null' if again_output is none else again_output.status | default('only a reason') }}"
