# A text_prompt and a goto_url cannot start.
title: prompt_lists_unset_key
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: text_prompt
    label: ask
    prompt: x
    parameter_keys:
    - send_output
    continue_on_failure: true
  - block_type: goto_url
    label: open
    url: ftp://127.0.0.1/x
    continue_on_failure: true
  - block_type: http_request
    label: send
    method: POST
    url: '{{ api }}/send'
    body:
      a: '{{ ask_output is defined }}'
      b: '{{ open_output.keys() | list }}'
