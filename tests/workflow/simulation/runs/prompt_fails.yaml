title: prompt_fails
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: text_prompt, label: ask, continue_on_failure: true, prompt: Say hello}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {text: '{{ ask_output.llm_response | default(''none'') }}'}
