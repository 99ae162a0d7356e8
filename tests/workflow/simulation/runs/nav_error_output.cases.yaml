cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  blocks:
    go: {fails: 'net::ERR_RESPONSE_HEADERS_MULTIPLE_CONTENT_LENGTH'}
    stuck: {fails: the model does not answer}
  expect:
    outcome: completed
    path: [go, stuck, tell]
    requests:
    - method: POST
      body: {status: '', other: failed}
      url: https://api.example/tell
