title: context after first
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: context
    key: a
    source_parameter_key: read_output
  - parameter_type: context
    key: b
    source_parameter_key: read_output
  blocks:
  - block_type: extraction
    label: read
    url: '{{ api }}/page/a'
    data_extraction_goal: '{% raw %}Answer with {"errors": ["x"], "a": 1, "b": 2}.{% endraw %}'
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ a }}>
      v1: <{{ b }}>
