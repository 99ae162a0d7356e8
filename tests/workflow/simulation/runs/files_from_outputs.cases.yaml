cases:
- name: what Skyvern did
  parameters: {api: 'https://api.example'}
  blocks:
    by_key: {output: 'The total is twelve.

        The total is twelve.

        '}
  expect:
    outcome: completed
    path: [fill, by_key, as_text, by_url, key_refused, by_path, url_refused, urls, one_url, files, report]
    requests:
    - method: POST
      body: {outputs: 'fill: artifact_uri artifact_url downloaded_file_artifact_ids downloaded_file_urls downloaded_files
          fields file_name file_path file_size fill_mode overflowed_placements skipped_fields;by_key: set;as_text: errors
          failure_reason status;by_url: set;key_refused: failure_reason;by_path: set;url_refused: null;one_url: set;urls:
          set;'}
      url: https://api.example/report
