title: prompt_keys_only
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: notes, workflow_parameter_type: string, default_value: x}
  blocks:
  - block_type: text_prompt
    label: ask
    prompt: Sum up the notes
    parameter_keys: [notes]
