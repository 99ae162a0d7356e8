cases:
- name: a system prompt that cannot be rendered
  expect:
    outcome: failed
    path: [plain, ask]
    requests: []
