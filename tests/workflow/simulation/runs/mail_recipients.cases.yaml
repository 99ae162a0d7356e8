cases:
- name: none
  parameters: {api: 'https://api.example', to: ''}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
- name: only separators
  parameters: {api: 'https://api.example', to: ' ; ,'}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
- name: several in one entry
  parameters: {api: 'https://api.example', to: 'a@example.com, b@example.com;c@example.com'}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'True'}
- name: the key of a parameter
  parameters: {api: 'https://api.example', to: boss}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'True'}
- name: no at sign
  parameters: {api: 'https://api.example', to: books.example.com}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
- name: with a name
  parameters: {api: 'https://api.example', to: Ada <ada@example.com>}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
- name: a space between two
  parameters: {api: 'https://api.example', to: a@example.com b@example.com}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
- name: a reserved domain
  parameters: {api: 'https://api.example', to: ada@shop.test}
  expect:
    outcome: completed
    path: [mail, tell]
    requests:
    - url: https://api.example/tell
      body: {ok: 'False'}
