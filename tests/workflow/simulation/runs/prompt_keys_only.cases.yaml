cases:
- name: it completes, without the notes
  expect:
    outcome: completed
    path: [ask]
    requests: []
