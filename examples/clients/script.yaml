# For `workflow-copilot mock-model`: a turn on examples/invoices.yaml that fails, then pauses, then ends in a proposal.

# The first call and its three retries break off, so the turn fails with a retryable error.
- &broken_off {text: Let me lo, fault: cut}
- *broken_off
- *broken_off
- *broken_off

# After RetryTurn, three edits in a row name a block that does not exist, so the turn pauses.
- &wrong_block
  tools:
    - name: edit_workflow
      input: {edits: [{op: set, label: fetch_invoice, field: max_retries, value: 3}]}
- *wrong_block
- *wrong_block

# After ResumeTurn, it gets the edit right.
- tools:
    - name: edit_workflow
      input: {edits: [{op: set, label: download_invoice, field: max_retries, value: 3}]}
- text: Each download is now tried again up to three times before the run gives up.
  interval: 0.1
