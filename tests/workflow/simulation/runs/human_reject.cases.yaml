cases:
- name: a rejection ends everything
  parameters: {api: 'https://api.example'}
  blocks:
    approve: {cancels: rejected}
  expect:
    outcome: canceled
    path: [approve]
    requests: []
- name: an approval
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [approve, after, last]
    requests:
    - url: https://api.example/after
      body: {ok: 'True'}
    - {url: 'https://api.example/last'}
