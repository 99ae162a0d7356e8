title: error code rendered
workflow_definition:
  version: 2
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  - parameter_type: workflow
    key: n
    workflow_parameter_type: integer
  blocks:
  - block_type: code
    label: calc
    code: raise ErrorCode("GONE_1", "it left")
    continue_on_failure: true
    next_block_label: see
  - block_type: http_request
    label: see
    method: POST
    url: '{{ api }}/seen'
    body:
      v0: <{{ calc_output is defined }}>
      v1: <{{ calc_output is none }}>
      v2: <{{ calc_output is mapping }}>
      v3: <{{ calc is defined }}>
      v4: <{{ 'calc' in workflow_run_outputs }}>
      v5: <{{ (calc_output or {}) | list | sort | join(",") }}>
      v6: <{{ calc_output.errors|length }}>
  error_code_mapping:
    GONE_{{ n }}: Gone
