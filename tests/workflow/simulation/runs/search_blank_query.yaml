title: search_blank_query
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: what, workflow_parameter_type: string}
  blocks:
  - {block_type: web_search, label: find, continue_on_failure: true, query: '{{ what }}'}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body: {status: '{{ find_output.status }}', found: '{{ find_output.results | length }}'}
