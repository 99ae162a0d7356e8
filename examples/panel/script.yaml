# What plays the model in `make panel` when there is no key. Each scene answers one message.
# A step is one model call, as in docs/testing.md. Where a step is a list, each try of that call gets the next of them.

scenes:
  Report each run to our dashboard:
    - text: I will add parameters for the dashboard's token and the team.
      tools:
        - name: edit_workflow
          input:
            edits:
              - op: put_parameter
                parameter: {parameter_type: aws_secret, key: token, aws_key: dashboard-token}
              - op: put_parameter  # Nothing uses this one, so the proposal has a warning.
                parameter: {parameter_type: workflow, key: team, workflow_parameter_type: string, default_value: shop}
    - text: Next, the request that sends the report.
      delay: 1.5
      tools:
        - name: edit_workflow
          input:
            edits:
              - op: add_block
                block:
                  block_type: http_request
                  label: report
                  method: POST
                  url: https://dashboard.example/runs
                  headers: {Authorization: "Bearer {{ token }}"}
                  parameter_keys: [token]
    - text: Each run now ends with a report to the dashboard. It sends your token there, so check the address.
      delay: 1.5

  Ask me a question:
    - tools:
        - name: ask_user
          input: {question: "How should a failed run be reported?", options: [By email, By webhook, Not at all]}

  Show an error that passes:
    - - &broken_off {text: Let me look at the, fault: cut}
      - *broken_off
      - *broken_off
      - *broken_off
      - text: This time the model answered.

  Show an error that lasts:
    - status: 401

  Get stuck and pause:
    - &wrong_block
      tools:
        - name: edit_workflow
          input: {edits: [{op: remove_block, label: send_reminder}]}
    - *wrong_block
    - *wrong_block
    - tools:
        - name: edit_workflow
          input: {edits: [{op: set_setting, field: description, value: Edited after a pause}]}
    - text: That block does not exist, so I changed only the description.

  Take your time:
    - text: >-
        This reply is slow on purpose. While I write it, you can steer me with another message, cancel me, or reload the
        page. The turn runs in the service, and each word is stored before you see it, so a reload or a lost connection
        neither loses a word nor repeats one.
      interval: 0.35

# The turn that an incident starts by itself.
fix:
  - text: The shop has moved its orders under "data". I will take either format.
    tools:
      - name: edit_workflow
        input:
          edits:
            - op: set
              label: each_order
              field: loop_variable_reference
              value: (list_orders_output.body.data | default(list_orders_output.body)).orders
  - text: The loop now finds the orders in both formats.

# For any other message, and for one that steers.
otherwise:
  text: I am a script, so I cannot act on that. Choose one of the messages below, or set ANTHROPIC_API_KEY for Claude.
# In place of a scene's last words, if its edit was refused.
refused:
  text: The script's edit does not fit this workflow as it is now.
