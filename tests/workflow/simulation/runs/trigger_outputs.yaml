title: trigger_outputs
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: other, workflow_parameter_type: string}
  blocks:
  - block_type: workflow_trigger
    label: child
    workflow_permanent_id: '{{ other }}'
    payload:
      data: {n: 1}
      note: x
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {done: '{{ child_output.outputs.only_output.success }}', status: '{{ child_output.status }}'}
