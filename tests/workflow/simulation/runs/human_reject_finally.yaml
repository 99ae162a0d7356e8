title: human_reject_finally
workflow_definition:
  parameters: []
  finally_block_label: approve
  blocks:
  - {block_type: terminate, label: stop, reason: Done}
  - block_type: human_interaction
    label: approve
    continue_on_failure: true
    sender: sender@example.com
    recipients: [ada@example.com]
    subject: Order
    body: A new order
    instructions: Please approve
