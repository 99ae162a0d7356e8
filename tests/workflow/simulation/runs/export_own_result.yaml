# export_records is rendered before the block has a result, but only if export_enabled is set.
title: export_own_result
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - block_type: extraction
    label: plain
    url: '{{ api }}/page'
    data_extraction_goal: 'Answer with {"rows": [{"id": "a"}]}.'
    export_enabled: false
    export_data_schema: {type: array, items: {type: object, properties: {id: {type: string}}}}
    export_records: '{{ plain_output.extracted_information.rows }}'
  - block_type: extraction
    label: read
    url: '{{ api }}/page'
    data_extraction_goal: 'Answer with {"rows": [{"id": "a"}]}.'
    export_enabled: true
    export_data_schema: {type: array, items: {type: object, properties: {id: {type: string}}}}
    export_records: '{{ read_output.extracted_information.rows }}'
