cases:
- name: one that waits has the outputs
  parameters: {api: 'https://api.example', other: wpid_1}
  blocks:
    child:
      output:
        outputs:
          only_output: {success: true}
  expect:
    outcome: completed
    path: [child, tell]
    requests:
    - url: https://api.example/tell
      body: {done: 'True', status: completed}
