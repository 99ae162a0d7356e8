"""A small workflow with a branch, a loop and a secret, and cases that reach all of it."""

TOKEN = "tok9f8A7d6S5a4Q3w2E1r0Zx"

ORDERS = """\
title: Send orders
workflow_definition:
  version: 2
  parameters:
    - {parameter_type: workflow, key: api, workflow_parameter_type: string, default_value: "https://shop.example"}
  blocks:
    - block_type: http_request
      label: list_orders
      next_block_label: any
      url: "{{ api }}/orders"
    - block_type: conditional
      label: any
      branch_conditions:
        - criteria: {expression: "{{ list_orders_output.body.orders | length > 0 }}"}
          next_block_label: each_order
        - is_default: true
    - block_type: for_loop
      label: each_order
      loop_variable_reference: list_orders_output.body.orders
      loop_blocks:
        - block_type: http_request
          label: send
          method: POST
          url: "{{ api }}/send"
          headers: {Authorization: Bearer TOKEN}
          body:
            id: "{{ current_value.id }}"
""".replace("TOKEN", TOKEN)

CASES = """\
# What the shop relies on.
cases:
  - name: two orders
    parameters: {api: https://shop.example}
    http:
      GET /orders: {body: {orders: [{id: a, name: Al}, {id: b, name: Bo}]}}
    expect:
      outcome: completed
      path: [list_orders, any, each_order, send, send]  # once for each
      requests:
        - {method: GET}
        - {method: POST, body: {id: a}}
        - {method: POST, body: {id: b}}

  - name: no orders
    http:
      GET /orders: {body: {orders: []}}
    expect:
      never_ran: [send]
"""
