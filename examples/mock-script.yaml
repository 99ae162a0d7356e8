# A script for `workflow-copilot mock-model`. Whatever it is asked about invoices.yaml, it makes one change:
# "after the download, post each invoice to our webhook".
per_turn: true
steps:
  - text: I will add a request inside the loop, straight after each download.
    interval: 0.02
    tools:
      - name: edit_workflow
        input:
          edits:
            - op: put_parameter
              parameter:
                parameter_type: workflow
                key: webhook_url
                description: Where each invoice is posted.
                workflow_parameter_type: string
            - op: add_block
              after: download_invoice
              block:
                block_type: http_request
                label: post_invoice
                method: POST
                url: "{{ webhook_url }}"
                body:
                  number: "{{ current_value.number }}"
                  issued_on: "{{ current_value.issued_on }}"
                  total: "{{ current_value.total }}"

  - text: >-
      Each invoice's number, date and total are now posted as soon as its PDF is downloaded.
      You did not name the webhook's address, so it is the new parameter webhook_url.
    interval: 0.02
