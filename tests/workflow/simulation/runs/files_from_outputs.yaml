title: Files from outputs
workflow_definition:
  parameters: [{parameter_type: workflow, key: api, workflow_parameter_type: string}]
  blocks:
    - {block_type: pdf_fill, label: fill, continue_on_failure: true, file_url: '{{ api }}/file/a.pdf', prompt: Fill in
        the form.}
    - {block_type: file_url_parser, label: by_key, continue_on_failure: true, file_url: fill_output}
    - {block_type: file_url_parser, label: as_text, continue_on_failure: true, file_url: '{{ fill_output }}'}
    - {block_type: download_to_s3, label: by_url, continue_on_failure: true, url: '{{ fill_output.downloaded_file_urls[0]
        }}'}
    - {block_type: download_to_s3, label: key_refused, continue_on_failure: true, url: fill_output}
    - {block_type: upload_to_s3, label: by_path, continue_on_failure: true, path: '{{ fill_output.file_path }}'}
    - {block_type: upload_to_s3, label: url_refused, continue_on_failure: true, path: '{{ fill_output.downloaded_file_urls[0]
        }}'}
    - block_type: for_loop
      label: urls
      continue_on_failure: true
      loop_variable_reference: fill_output.downloaded_file_urls
      loop_blocks:
      - {block_type: download_to_s3, label: one_url, continue_on_failure: true, url: '{{ current_value }}'}
    - block_type: for_loop
      label: files
      continue_on_failure: true
      loop_variable_reference: fill_output.downloaded_files
      loop_blocks:
      - {block_type: download_to_s3, label: one_file, continue_on_failure: true, url: '{{ current_value.url }}'}
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/report'
      body:
        outputs: |-
          {% for label, output in workflow_run_outputs.items() -%}
          {{ label }}: {{ output | sort | join(' ') if output is mapping else 'null' if output is none else 'set' }};
          {%- endfor %}
