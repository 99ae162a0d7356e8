# Fetches one month's invoices from the Brightline portal for the accounts team.
title: Brightline invoices
description: Runs on the first of each month.
max_elapsed_time_minutes: 30
workflow_definition:
  parameters:
    - parameter_type: workflow
      key: portal_url
      workflow_parameter_type: string
      default_value: https://billing.brightline.example
    - parameter_type: workflow
      key: month
      description: The month to fetch, as YYYY-MM.
      workflow_parameter_type: string
    - parameter_type: credential
      key: portal_login
      credential_id: cred_410227
  blocks:
    - block_type: login
      label: sign_in
      url: "{{ portal_url }}/login"
      parameter_keys: [portal_login]

    # The cookie banner covers the menu.
    - block_type: action
      label: dismiss_banner
      navigation_goal: Click "Accept all" on the cookie banner.

    - block_type: wait
      label: let_dashboard_load
      wait_sec: 5  # the menu is drawn last

    - block_type: navigation
      label: open_invoices
      navigation_goal: |
        Click "Billing" in the menu, then "Invoices", and filter the list to {{ month }}.
        You are done when the list shows only that month.
      max_steps_per_run: 6

    - block_type: extraction
      label: list_invoices
      data_extraction_goal: List every invoice in the table.
      data_schema:
        type: object
        properties:
          invoices:
            type: array
            items:
              type: object
              properties:
                number: {type: string}
                total: {type: number}
                status: {type: string, enum: [paid, unpaid]}

    - block_type: for_loop
      label: each_invoice
      loop_variable_reference: list_invoices_output.extracted_information.invoices
      loop_blocks:
        # The bookkeeping import relies on these file names.
        - block_type: file_download
          label: download_pdf
          navigation_goal: Download the PDF of invoice {{ current_value.number }}.
          download_suffix: 'brightline-{{ current_value.number }}'

    - block_type: send_email
      label: tell_accounts
      sender: robot@harbor.example
      recipients: [accounts@harbor.example]
      subject: Brightline invoices for {{ month }}
      body: The portal listed {{ list_invoices_output.extracted_information.invoices | length }} invoices.
