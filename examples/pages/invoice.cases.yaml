cases:
  - name: one invoice
    description: From the run wr_614975925542272644, which completed.
    parameters:
      site: https://portal.example
      word: __MASKED_secret_72898fe6c9a3__
      supplier: Borealis
      number: INV-1001
    http:
      POST /ledger:
        status: 200
        body: {}
    blocks:
      sign_in:
        output:
          task_id: tsk_614975934132207254
          status: completed
          extracted_information: null
          failure_reason: null
          errors: []
          failure_category: null
          downloaded_files: []
          downloaded_file_urls: null
          downloaded_file_artifact_ids: null
      find_invoice:
        output:
          task_id: tsk_614975998556716780
          status: completed
          extracted_information: null
          failure_reason: null
          errors: []
          failure_category: null
          downloaded_files: []
          downloaded_file_urls: null
          downloaded_file_artifact_ids: null
      read_invoice:
        output:
          task_id: tsk_614976041506389946
          status: completed
          extracted_information:
            number: INV-1001
            amount: "137.25"
            due: "2026-03-11"
          failure_reason: null
          errors: []
          failure_category: null
          downloaded_files: []
          downloaded_file_urls: null
          downloaded_file_artifact_ids: null
    pages: invoice.wr_614975925542272644.pages.json
    expect:
      outcome: completed
      requests:
        - method: POST
          url: https://portal.example/ledger
          body:
            number: INV-1001
            amount: "137.25"
            due: "2026-03-11"
      path:
        - post
