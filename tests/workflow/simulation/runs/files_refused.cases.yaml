cases:
- name: what Skyvern did
  parameters: {api: 'https://api.example'}
  expect:
    outcome: completed
    path: [by_name, in_folder, bad_template, windows, bucket, blank, local, in_braces, form, no_keys, report]
    requests:
    - method: POST
      body: {outputs: 'by_name: errors failure_reason status;in_folder: errors failure_reason status;bad_template: available_keys
          errors failure_reason status;bucket: null;blank: null;local: null;in_braces: null;'}
      url: https://api.example/report
