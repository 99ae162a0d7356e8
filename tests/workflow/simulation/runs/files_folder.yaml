title: Files folder
workflow_definition:
  parameters: [{parameter_type: workflow, key: api, workflow_parameter_type: string}]
  blocks:
    - {block_type: upload_to_s3, label: empty, continue_on_failure: true, path: SKYVERN_DOWNLOAD_DIRECTORY}
    - {block_type: file_upload, label: nothing_to_send, continue_on_failure: true, s3_bucket: bills, aws_access_key_id: '{{
        nothing }}', aws_secret_access_key: key}
    - {block_type: http_request, label: save, continue_on_failure: true, url: '{{ api }}/bill', save_response_as_file: true,
      download_filename: 'a/b:c.json'}
    - block_type: for_loop
      label: each
      continue_on_failure: true
      loop_variable_reference: '{{ [1, 2] }}'
      loop_blocks:
      - block_type: data_export
        label: part
        continue_on_failure: true
        data: '[{}]'
        data_schema:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
        file_name: a/b.PARQUET
    - block_type: data_export
      label: first
      continue_on_failure: true
      data: '[]'
      data_schema:
        type: array
        items:
          type: object
          properties:
            id: {type: string}
      file_name: rows
    - block_type: data_export
      label: second
      continue_on_failure: true
      data: '[1, 2]'
      data_schema:
        type: array
        items:
          type: object
          properties:
            id: {type: string}
      file_name: rows
    - {block_type: upload_to_s3, label: all, continue_on_failure: true, path: SKYVERN_DOWNLOAD_DIRECTORY}
    - {block_type: file_upload, label: sent, continue_on_failure: true, s3_bucket: bills, aws_access_key_id: id, aws_secret_access_key: key}
    - {block_type: file_upload, label: blank_key, continue_on_failure: true, s3_bucket: bills, aws_access_key_id: '{{
        nothing }}', aws_secret_access_key: key}
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/report'
      body: {is_set: '{{ blank_key_output is defined }}', counts: '{{ [empty_output, nothing_to_send_output, all_output,
          sent_output] | map(''length'') | list | json }}', names: '{{ [save_output, part_output, first_output, second_output]
          | map(attribute=''file_name'') | list | json }}', rows: '{{ second_output.row_count | json }}'}
