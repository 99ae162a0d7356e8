cases:
- name: no recipient
  parameters: {api: 'https://api.example', to: ' '}
  expect:
    outcome: completed
    path: [approve, tell]
    requests:
    - url: https://api.example/tell
      body: {left: 'False'}
- name: a key is no recipient
  parameters: {api: 'https://api.example', to: subject}
  expect:
    outcome: completed
    path: [approve, tell]
    requests:
    - url: https://api.example/tell
      body: {left: 'False'}
- name: a subject of two lines
  parameters: {api: 'https://api.example', subject: 'one

      two'}
  expect:
    outcome: completed
    path: [approve, tell]
    requests:
    - url: https://api.example/tell
      body: {left: 'False'}
