cases:
- name: float is no type
  parameters: {kind: float}
  expect:
    outcome: failed
    path: [ask]
    requests: []
- name: a template that fails is left as it is
  parameters: {kind: number}
  blocks:
    ask:
      output: {total: 3}
  expect:
    outcome: completed
    path: [ask]
    requests: []
