# Signs in to a supplier's portal and fetches the invoices of one month.
title: Download supplier invoices
description: Runs on the first of each month for the accounts team.
workflow_definition:
  parameters:
    - parameter_type: workflow
      key: portal_url
      workflow_parameter_type: string
      default_value: https://billing.example.com
    - parameter_type: workflow
      key: month
      description: As YYYY-MM.
      workflow_parameter_type: string
    - parameter_type: credential
      key: portal_login
      credential_id: cred_123456789  # the shared accounts login
  blocks:
    - block_type: login
      label: login
      url: "{{ portal_url }}"
      parameter_keys: [portal_login]

    - block_type: extraction
      label: list_invoices
      url: "{{ portal_url }}/invoices"
      data_extraction_goal: List every invoice that was issued in {{ month }}.
      data_schema:
        type: object
        properties:
          invoices:
            type: array
            items:
              type: object
              properties:
                number: {type: string}
                issued_on: {type: string}
                total: {type: number}

    # A month without invoices is not a failure.
    - block_type: for_loop
      label: download_invoices
      loop_variable_reference: list_invoices_output.extracted_information.invoices
      complete_if_empty: true
      loop_blocks:
        - block_type: file_download
          label: download_invoice
          navigation_goal: Download the PDF of invoice {{ current_value.number }}.
          download_suffix: invoice-{{ current_value.number }}
