cases:
- name: what Skyvern does
  parameters: {api: 'https://api.example'}
  blocks:
    plain:
      output:
        extracted_information:
          rows:
          - {id: a}
    read:
      output:
        extracted_information:
          rows:
          - {id: a}
  expect:
    outcome: failed
    path: [plain, read]
    requests: []
