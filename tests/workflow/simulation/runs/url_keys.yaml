# A url that is a parameter's key takes its value, which is then rendered, and must be text.
title: url_keys
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: site, workflow_parameter_type: string, default_value: '{{ api }}/page'}
  - {parameter_type: workflow, key: empty, workflow_parameter_type: string, default_value: ''}
  - {parameter_type: workflow, key: count, workflow_parameter_type: integer, default_value: 5}
  - {parameter_type: workflow, key: row, workflow_parameter_type: json, default_value: {id: 1}}
  blocks:
  - {block_type: goto_url, label: text, url: site}
  - {block_type: goto_url, label: blank, url: empty}
  - {block_type: goto_url, label: number, url: count, continue_on_failure: true}
  - {block_type: goto_url, label: mapping, url: row, continue_on_failure: true}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      text: "{{ 'missing' if text_output is undefined else 'null' if text_output is none else text_output.status | default('only a reason') }}"
      blank: "{{ 'missing' if blank_output is undefined else 'null' if blank_output is none else blank_output.status | default('only a reason') }}"
      number: "{{ 'missing' if number_output is undefined else 'null' if number_output is none else number_output.status | default('only a reason') }}"
      mapping: "{{ 'missing' if mapping_output is undefined else 'null' if mapping_output is none else mapping_output.status | default('only a reason') }}"
