cases:
- name: Loops go over a failed output and a path through extracted_information
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [make, a, x, b, y, c, z, d, end]
    requests:
    - method: POST
      body: {v: None}
      url: https://api.example/x
    - method: POST
      body: {v: '{''rows'': None, ''results'': [1, 2]}'}
      url: https://api.example/y
    - method: POST
      body: {v: '{''extracted_information'': {''results'': [1, 2], ''rows'': None}}'}
      url: https://api.example/z
    - method: POST
      body: {d: 'False'}
      url: https://api.example/end
