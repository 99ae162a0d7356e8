title: prompt_system_prompt
workflow_definition:
  parameters: []
  workflow_system_prompt: Mind {{ rules.first }}
  blocks:
  - {block_type: text_prompt, label: plain, prompt: Say hello, ignore_workflow_system_prompt: true}
  - {block_type: text_prompt, label: ask, prompt: Say hello}
