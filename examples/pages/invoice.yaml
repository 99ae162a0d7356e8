# A model drives the browser here. The case beside this file is from a run of it on Skyvern, written by add-case.
title: Post an invoice to the ledger
workflow_definition:
  parameters:
    - {key: site, parameter_type: workflow, workflow_parameter_type: string}
    - {key: word, parameter_type: workflow, workflow_parameter_type: string}
    - {key: supplier, parameter_type: workflow, workflow_parameter_type: string}
    - {key: number, parameter_type: workflow, workflow_parameter_type: string}
  blocks:
    - label: sign_in
      block_type: login
      url: "{{ site }}/"
      navigation_goal: Sign in to the portal as "ana" with the password "{{ word }}".
    - label: find_invoice
      block_type: navigation
      navigation_goal: Search for the supplier "{{ supplier }}", and open the invoice "{{ number }}".
    - label: read_invoice
      block_type: extraction
      data_extraction_goal: Read the number, the amount and the due date of this invoice.
      data_schema: {type: object, properties: {number: {}, amount: {}, due: {}}}
    - label: post
      block_type: http_request
      method: POST
      url: "{{ site }}/ledger"
      body:
        number: "{{ read_invoice_output.extracted_information.number }}"
        amount: "{{ read_invoice_output.extracted_information.amount }}"
        due: "{{ read_invoice_output.extracted_information.due }}"
