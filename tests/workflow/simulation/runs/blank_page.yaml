# How each block ends that has no page to work on.
title: blank_page
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: navigation, label: first, navigation_goal: Finish., continue_on_failure: true}
  - {block_type: extraction, label: next, data_extraction_goal: The total, continue_on_failure: true}
  - {block_type: validation, label: ok, complete_criterion: Finish., continue_on_failure: true}
  - {block_type: navigation, label: empty, url: '{{ missing }}', navigation_goal: Finish., continue_on_failure: true}
  - {block_type: print_page, label: print}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      first: "{{ 'missing' if first_output is undefined else 'null' if first_output is none else first_output.status | default('only a reason') }}"
      next: "{{ 'missing' if next_output is undefined else 'null' if next_output is none else next_output.status | default('only a reason') }}"
      ok: "{{ 'missing' if ok_output is undefined else 'null' if ok_output is none else ok_output.status | default('only a reason') }}"
      empty: "{{ 'missing' if empty_output is undefined else 'null' if empty_output is none else empty_output.status | default('only a reason') }}"
