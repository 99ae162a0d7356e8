cases:
- name: what Skyvern did
  parameters: {api: 'https://api.example'}
  http:
    GET /bill:
      body: {id: 1}
  expect:
    outcome: completed
    path: [empty, nothing_to_send, save, each, part, part, first, second, all, sent, blank_key, report]
    requests:
    - {method: GET, body: null, url: 'https://api.example/bill'}
    - method: POST
      body:
        is_set: 'False'
        counts: [0, 0, 5, 5]
        names: [abc.json, a_b-0002.parquet, rows.parquet, rows-0002.parquet]
        rows: 2
      url: https://api.example/report
