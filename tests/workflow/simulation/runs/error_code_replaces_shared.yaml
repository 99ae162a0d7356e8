title: error code replaces shared
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: goto_url
    label: open
    url: '{{ api }}/page/a'
    next_block_label: go
  - block_type: navigation
    label: go
    url: '{{ api }}/page/a'
    navigation_goal: Finish.
    error_code_mapping:
      '{{ "A" }}': fine
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ go.status }}>
  error_code_mapping:
    A: '{{ 1 // (0 if open_output is defined else 1) }}'
