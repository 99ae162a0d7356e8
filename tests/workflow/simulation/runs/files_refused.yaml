title: Files refused
workflow_definition:
  parameters: [{parameter_type: workflow, key: api, workflow_parameter_type: string}]
  blocks:
    - {block_type: file_url_parser, label: by_name, continue_on_failure: true, file_url: bill.csv}
    - {block_type: file_url_parser, label: in_folder, continue_on_failure: true, file_url: SKYVERN_DOWNLOAD_DIRECTORY/bill.csv}
    - {block_type: file_url_parser, label: bad_template, continue_on_failure: true, file_url: '{{ nothing.here }}'}
    - {block_type: pdf_parser, label: windows, continue_on_failure: true, file_url: 'C:\bills\bill.pdf'}
    - {block_type: split_pdf, label: bucket, continue_on_failure: true, file_url: 's3://mine/bill.pdf', prompt: Split}
    - {block_type: pdf_fill, label: blank, continue_on_failure: true, file_url: '{{ nothing }}', prompt: Fill}
    - {block_type: download_to_s3, label: local, continue_on_failure: true, url: /home/pat/bill.csv}
    - {block_type: upload_to_s3, label: in_braces, continue_on_failure: true, path: '{{ SKYVERN_DOWNLOAD_DIRECTORY }}'}
    - block_type: http_request
      label: form
      continue_on_failure: true
      method: POST
      url: '{{ api }}/bills'
      files: {bill: bill.csv}
    - {block_type: file_upload, label: no_keys, continue_on_failure: true, s3_bucket: bills}
    - block_type: http_request
      label: report
      method: POST
      url: '{{ api }}/report'
      body:
        outputs: |-
          {% for label, output in workflow_run_outputs.items() -%}
          {{ label }}: {{ output | sort | join(' ') if output is mapping else 'null' if output is none else 'set' }};
          {%- endfor %}
