# A printed page's name is made safe. A template that fails there leaves a null output.
title: print_page_name
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: print_page, label: print, custom_filename: 'a/b {{ 1 + 1 }}.'}
  - {block_type: print_page, label: broken, custom_filename: '{{ a.b }}', continue_on_failure: true}
  - block_type: http_request
    label: tell
    method: POST
    url: '{{ api }}/tell'
    body:
      name: "{{ print_output.filename }}"
      broken: "{{ broken_output }}"
