# What plays the model in `make panel` when there is no key. Each scene answers one message.
# A step is one model call, as in docs/clients.md. Where a step is a list, each try of that call gets the next of them.
# A step with `unless` is left out if the workflow has that text.

# These fit any workflow.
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

# By title: the scenes that fit only one workflow, and its `fix`. That answers the turn that an incident starts, and
# "Why do these runs fail? Fix it if you can."
workflows:
  Post an invoice to the ledger:
    scenes:
      Make this cheaper to run:
        - text: I will look at what each block costs, and at the pages that the runs recorded.
          tools: [{name: read_costs}, {name: read_pages}]
        - &add_code
          unless: "label: fast\n"
          text: The three browser blocks do the same in every run, so code can do their work.
          chunk_chars: 60
          tools:
            - name: edit_workflow
              input:
                edits:
                  - op: try_code_first
                    first: sign_in
                    last: read_invoice
                    block:
                      label: fast
                      parameter_keys: [site, word, supplier, number]
                      code: &right_code |
                        page.set_default_timeout(10000)
                        await page.goto(site + "/")
                        await page.get_by_label("User name").fill("ana")
                        await page.get_by_label("Password").fill(word)
                        await page.get_by_role("button", name="Sign in").click()
                        await page.get_by_label("Supplier").fill(supplier)
                        await page.locator("#search").click()
                        await page.get_by_role("link", name=number).click()
                        data = {name: await page.locator("#" + name).text_content() for name in ["number", "amount", "due"]}
                        return {"extracted_information": data}
        - text: >-
            Code now signs in, finds the invoice and reads it, with no model. The old blocks run only if it fails, so a
            change to the site shows as cost, not as a failure.

      Use a wrong selector:  # It finds the right link in one run, and another in two.
        - *add_code
        - text: I will open the first of the results.
          chunk_chars: 60
          tools:
            - name: edit_workflow
              input:
                edits:
                  - op: set
                    label: fast
                    field: code
                    value: |
                      page.set_default_timeout(10000)
                      await page.goto(site + "/")
                      await page.get_by_label("User name").fill("ana")
                      await page.get_by_label("Password").fill(word)
                      await page.get_by_role("button", name="Sign in").click()
                      await page.get_by_label("Supplier").fill(supplier)
                      await page.locator("#search").click()
                      await page.locator("#results a").first.click()
                      data = {name: await page.locator("#" + name).text_content() for name in ["number", "amount", "due"]}
                      return {"extracted_information": data}
        - text: The code now opens the first invoice that the search finds.

      Put the right selector back:
        - *add_code
        - chunk_chars: 60
          tools:
            - name: edit_workflow
              input: {edits: [{op: set, label: fast, field: code, value: *right_code}]}
        - text: The code finds the invoice's link by its number.

  Ship new orders:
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

  Refund returned parcels:
    fix:  # A hasty one, which breaks the run that got the old format.
      - text: The carrier now calls its list "parcels", so I will read that.
        tools:
          - name: edit_workflow
            input:
              edits:
                - {op: set, label: each_parcel, field: loop_variable_reference, value: list_returns_output.body.parcels}
      - text: The loop now reads "parcels" in place of "returns".
    scenes:
      Take both formats:
        - tools:
            - name: edit_workflow
              input:
                edits:
                  - op: set
                    label: each_parcel
                    field: loop_variable_reference
                    value: list_returns_output.body.parcels | default(list_returns_output.body.returns)
        - text: The loop now reads "parcels", or "returns" if the carrier sends that.

  Bill a customer's orders:
    fix:
      - tools: [{name: list_runs}]
      - text: >-
          The shop did not answer for half an hour, and no edit can mend that. Run the failed runs again. Those that had
          already billed an order will be held, so that nobody is billed twice.
    scenes:
      Bill only the first order:
        - tools:
            - name: edit_workflow
              input:
                edits:
                  - op: set
                    label: each_order
                    field: loop_variable_reference
                    value: list_orders_output.body.orders[:1]
        - text: The loop now stops after a customer's first order.

  Collect supplier prices:
    fix:
      - tools: [{name: list_runs}]
      - text: >-
          The codes and the prices have changed places, so the supplier has probably moved a column. I cannot see the
          page, so I changed nothing. Check what was done with these prices, and have the columns read by their headings.
    scenes:
      Read the columns by their headings:
        - tools:
            - name: edit_workflow
              input:
                edits:
                  - op: set
                    label: read_prices
                    field: data_extraction_goal
                    value: Read the table. Find the product, its code and its price by the columns' headings.
        - text: The goal now goes by the headings, not by the order of the columns. Only a new run can show that it helps.

  Download supplier invoices:
    fix:
      - text: Signing in ran out of steps, so I will allow it more.
        tools:
          - name: edit_workflow
            input: {edits: [{op: set, label: login, field: max_steps_per_run, value: 20}]}
      - text: Signing in may now take 20 steps. Only a new run can show that this is enough.

  Read the bank balance:
    fix:
      - tools: [{name: list_runs}]
      - text: >-
          The cause lies with the bank, so I changed nothing. It closes for maintenance at night, and once it wanted its
          new terms accepted. The runs in the daytime complete.

# For any other message, and for one that steers.
otherwise:
  text: I am a script, so I cannot act on that. Choose one of the suggested messages, or set ANTHROPIC_API_KEY for Claude.
# In place of a scene's last words, if its edit was refused.
refused:
  text: The script's edit does not fit this workflow as it is now.
# Likewise, if its edit changed nothing.
unchanged:
  text: That change has been made or proposed already, so there is nothing new to propose.
# After a scene's last words, if the service warns that the proposal will be held.
warned:
  text: The replay does not bear this change out, so read its report before you accept.
# For a chat that has outgrown the model's context.
summary:
  text: The user has been trying the demo's messages. Nothing remains to be done.

# For a run that no rule explains.
explanations:
  errors:  # By words of the run's error.
    new terms:
      summary: It could not sign in, because the bank wanted its new terms accepted first.
      failure_category: access_blocked
      next_step: Sign in to the bank yourself once, and accept the terms.
      correctness_score: 0
    nightly maintenance:
      summary: It signed in, but the bank was closed for maintenance and showed no balance.
      failure_category: service_error
      next_step: Run it in the daytime.
      correctness_score: 0.1
  completed:
    summary: The run completed. A script wrote this, and has not judged what the run produced.
    correctness_score: 0.9
  otherwise:
    summary: The run did not complete. A script wrote this, and cannot tell why.
    failure_category: other
    next_step: Read the run's error.
    correctness_score: 0
