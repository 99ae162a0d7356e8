cases:
- name: a failed prompt leaves no output to read
  parameters: {api: 'https://api.example'}
  blocks:
    ask: {fails: the reply does not fit}
  expect:
    outcome: failed
    path: [ask, tell]
    requests: []
- name: it answers
  parameters: {api: 'https://api.example'}
  blocks:
    ask:
      output: {llm_response: hello}
  expect:
    outcome: completed
    path: [ask, tell]
    requests:
    - url: https://api.example/tell
      body: {text: hello}
