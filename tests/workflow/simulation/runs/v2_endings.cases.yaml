cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  blocks:
    quits: {terminates: The goal says to give up.}
  expect:
    outcome: completed
    path: [no_prompt, bad_url, quits, tell]
    requests:
    - method: POST
      body: {no_prompt: failed, bad_url: only a reason, quits: terminated}
      url: https://api.example/tell
