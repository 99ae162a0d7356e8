cases:
- name: the second pass has a null output
  parameters: {api: 'https://api.example'}
  blocks:
    ask:
    - output: {llm_response: hello}
    - {fails: the reply does not fit}
  expect:
    outcome: completed
    path: [each, ask, tell, ask, tell]
    requests:
    - url: https://api.example/tell
      body: {text: hello}
    - url: https://api.example/tell
      body: {text: none}
