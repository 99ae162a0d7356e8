cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example', creds: cred_1}
  expect:
    outcome: failed
    path: [sign_in]
    requests: []
