cases:
- name: it has no outputs, and its keys are not rendered
  parameters: {api: 'https://api.example', other: wpid_1}
  expect:
    outcome: completed
    path: [child, tell]
    requests:
    - url: https://api.example/tell
      body: {outputs: 'False', status: queued}
