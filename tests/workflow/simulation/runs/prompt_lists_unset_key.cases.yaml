cases:
- name: A text_prompt and a goto_url cannot start
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [ask, open, send]
    requests:
    - method: POST
      body: {a: 'False', b: '[''failure_reason'']'}
      url: https://api.example/send
