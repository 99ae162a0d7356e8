cases:
- name: what Skyvern did
  parameters: {api: 'https://api.example'}
  blocks:
    of_a_zip:
      output:
      - {file_name: a.csv}
      - {file_name: b.csv}
    member:
      output:
      - {id: '1'}
  expect:
    outcome: completed
    path: [invalid, not_rendered, of_a_zip, member, no_table, no_list, report]
    requests:
    - method: POST
      body:
        outputs: 'invalid: errors failure_reason status;of_a_zip: set;member: set;'
        member:
        - {id: '1'}
      url: https://api.example/report
