# A data_schema is rendered only if it is a text.
title: schema_dict_template
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: extraction, label: mapping, url: '{{ api }}/page', data_extraction_goal: 'Answer with {"total": "3"}.', data_schema: {type: object, description: '{{ order.total }}'}}
  - {block_type: extraction, label: text, data_extraction_goal: The total, data_schema: 'As in {{ order.total }}'}
