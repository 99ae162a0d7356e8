cases:
- name: context after first
  parameters: {api: 'https://api.example'}
  blocks:
    read:
      output:
        extracted_information:
          errors: [x]
          a: 1
          b: 2
  http:
    POST /seen:
      body: {ok: true}
  today: '2027-01-02'
  expect:
    outcome: completed
    path: [read, see]
    requests:
    - method: POST
      body: {v0: <1>, v1: <None>}
      url: https://api.example/seen
