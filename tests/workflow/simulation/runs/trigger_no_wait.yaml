title: trigger_no_wait
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: other, workflow_parameter_type: string}
  blocks:
  - block_type: workflow_trigger
    label: child
    workflow_permanent_id: '{{ other }}'
    wait_for_completion: false
    payload:
      data: {'{{ a.b.c }}': 1}
      note: x
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {outputs: '{{ child_output.outputs is defined }}', status: '{{ child_output.status }}'}
