title: prompt_bad_schema
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: kind, workflow_parameter_type: string}
  blocks:
  - block_type: text_prompt
    label: ask
    prompt: Sum it up
    json_schema:
      type: object
      properties:
        total: {type: '{{ kind }}', description: 'In {{ kind.x.y }} or {{ euros'}
