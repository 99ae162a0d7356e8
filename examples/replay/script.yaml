# What the scripted model does in `make demo`. Its first fix is the hasty one.
steps:
  - text: The orders have moved under `data`, so I will read them from there.
    tools:
      - name: edit_workflow
        input:
          edits:
            - op: set
              label: each_order
              field: loop_variable_reference
              value: list_orders_output.body.data.orders
      - name: replay_runs

  - text: That breaks the runs that got the old format. I will take either.
    tools:
      - name: edit_workflow
        input:
          edits:
            - op: set
              label: each_order
              field: loop_variable_reference
              value: (list_orders_output.body.data | default(list_orders_output.body)).orders

  - text: The loop now finds the orders in both formats.
