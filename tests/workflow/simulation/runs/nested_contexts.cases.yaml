cases:
- name: A loop goes over a context parameter of the loop around it
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [each, inner, send, send, after, inner, after, inner, send, after, end]
    requests:
    - method: POST
      body: {v: '{''t'': ''a''}', t: a, id: '1'}
      url: https://api.example/send
    - method: POST
      body: {v: '{''t'': ''b''}', t: b, id: '1'}
      url: https://api.example/send
    - method: POST
      body: {t: b, id: '1', tags: '[{''t'': ''a''}, {''t'': ''b''}]'}
      url: https://api.example/after
    - method: POST
      body: {t: None, id: '2', tags: '[]'}
      url: https://api.example/after
    - method: POST
      body: {v: x, t: x, id: '3'}
      url: https://api.example/send
    - method: POST
      body: {t: x, id: '3', tags: '[''x'']'}
      url: https://api.example/after
    - method: POST
      body: {t: x, id: '3'}
      url: https://api.example/end
