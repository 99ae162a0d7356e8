"""A workflow that reads invoices and posts each, with `always` rules for it, and its runs as Skyvern records them."""

import json

from tests.support.replay import API, completed, extracted, requested
from tests.support.runs import ran

INVOICES = f"""\
title: Invoices
workflow_definition:
  parameters:
    - {{parameter_type: workflow, key: most, workflow_parameter_type: integer, default_value: 1000}}
  blocks:
    - block_type: extraction
      label: read_invoices
      url: https://portal.example/invoices
      data_extraction_goal: Read the number and the amount of each invoice
    - block_type: for_loop
      label: each
      loop_variable_reference: read_invoices_output.extracted_information.rows
      complete_if_empty: true
      loop_blocks:
        - block_type: http_request
          label: post
          method: POST
          url: {API}/ledger
          body:
            amount: "{{{{ current_value.amount | json }}}}"
"""
POSITIVE = """\
always:
  - name: every invoice has a positive amount
    after: read_invoices        # Checked each time that this block has run.
    that: read_invoices_output.extracted_information.rows | selectattr('amount', 'le', 0) | list == []
"""
POSTED = """\
  - name: what is posted is in range
    after: post
    that: 0 < post_output.request_body.amount <= most
"""
RULES = POSITIVE + POSTED


def rows_of(amounts):
    return [{"number": f"A{index}", "amount": amount} for index, amount in enumerate(amounts)]


def case_of(*amounts, name="some invoices", rows=...):
    """An entry of `cases`, as a line of YAML."""
    output = {"extracted_information": {"rows": rows_of(amounts) if rows is ... else rows}}
    case = {"name": name, "blocks": {"read_invoices": {"output": output}}, "http": {"POST /ledger": {"body": {}}}}
    return f"  - {json.dumps(case)}\n"


def run_with(*amounts, run_id="run-1", **fields):
    rows = rows_of(amounts)
    posts = [requested("post", "POST", f"{API}/ledger", {"amount": amount}) for amount in amounts]
    for post in posts:
        post.parent_label = "each"
    loop = ran("each", block_type="for_loop", loop_values_json=json.dumps(rows))
    return completed(extracted("read_invoices", rows=rows), loop, *posts, run_id=run_id, **fields)
