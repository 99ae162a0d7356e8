cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  blocks:
    open: {fails: 'net::ERR_RESPONSE_HEADERS_MULTIPLE_CONTENT_LENGTH'}
  expect:
    outcome: completed
    path: [plan, open, tell]
    requests:
    - method: POST
      body: {open: failed}
      url: https://api.example/tell
