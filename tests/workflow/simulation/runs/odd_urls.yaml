# URLs with a space before them, a line break, and no scheme.
title: odd_urls
workflow_definition:
  parameters:
  - parameter_type: workflow
    key: api
    workflow_parameter_type: string
  blocks:
  - block_type: http_request
    label: a
    url: ' {{ api }}/a'
    continue_on_failure: true
  - block_type: http_request
    label: b
    url: '{{ api }}/b?q={{ "x\ny" }}'
    continue_on_failure: true
  - block_type: http_request
    label: c
    url: '{{ missing }}/c'
    continue_on_failure: true
  - block_type: http_request
    label: d
    url: api
    continue_on_failure: true
  - block_type: http_request
    label: e
    url: '{{ api }}/e '
    continue_on_failure: true
  - block_type: http_request
    label: f
    method: 'HEAD '
    url: '{{ api }}/f'
    continue_on_failure: true
  - block_type: http_request
    label: send
    method: POST
    url: '{{ api }}/send'
    body:
      s: '{{ [a is defined, b is defined, c is defined, d is defined] }}'
