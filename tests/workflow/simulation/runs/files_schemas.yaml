title: Files schemas
workflow_definition:
  parameters: [{parameter_type: workflow, key: api, workflow_parameter_type: string}]
  blocks:
    - block_type: file_url_parser
      label: invalid
      continue_on_failure: true
      file_url: '{{ api }}/file/a.csv'
      json_schema: {type: dict}
    - block_type: pdf_parser
      label: not_rendered
      continue_on_failure: true
      file_url: '{{ api }}/file/a.pdf'
      json_schema: {type: '{{ ''object'' }}'}
    - block_type: file_url_parser
      label: of_a_zip
      continue_on_failure: true
      file_url: '{{ api }}/file/a.zip'
      json_schema: {type: dict}
    - {block_type: file_url_parser, label: member, continue_on_failure: true, file_url: '{{ of_a_zip_output[0].file_path
        }}'}
    - block_type: data_export
      label: no_table
      continue_on_failure: true
      data: '[]'
      data_schema:
        type: object
        properties:
          id: {type: string}
    - block_type: data_export
      label: no_list
      continue_on_failure: true
      data: '{{ member_output[0] }}'
      data_schema:
        type: array
        items:
          type: object
          properties:
            id: {type: string}
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/report'
      body:
        outputs: |-
          {% for label, output in workflow_run_outputs.items() -%}
          {{ label }}: {{ output | sort | join(' ') if output is mapping else 'null' if output is none else 'set' }};
          {%- endfor %}
        member: '{{ member_output | json }}'
