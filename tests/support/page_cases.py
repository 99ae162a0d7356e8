"""A workflow on the little portal that posts what it reads, with a run of it and a case that carries its pages."""

from itertools import pairwise

import yaml

from tests.support import portal
from tests.support.skyvern import entry
from workflow_copilot.proof.cases import page_files
from workflow_copilot.v1.cases_pb2 import CasePages

LEDGER = "https://ledger.example/invoices"
_POST = f"""\
    - label: post
      block_type: http_request
      method: POST
      url: {LEDGER}
      body: {{amount: "{{{{ AMOUNT }}}}"}}
"""
MODEL_DRIVEN = portal.WORKFLOW + _POST.replace("AMOUNT", "read_output.extracted_information.amount")
CODE = portal.CODE.replace("label: read", "label: fetch") + _POST.replace("AMOUNT", "fetch_output.amount")
WRONG_SELECTOR = CODE.replace('name="Sign in"', 'name="Log in"')

NAME = "run.pages.json"
CASES = f"""\
cases:
  - name: one invoice
    parameters: {{number: INV-1002, password: made-up}}
    blocks:
      sign_in: {{}}
      open_invoice: {{}}
      read: {{output: {{extracted_information: {{amount: "87.00"}}}}}}
    pages: {NAME}
    expect:
      outcome: completed
      path: [post]
      requests: [{{body: {{amount: "87.00"}}}}]
"""


def pages_text(number="INV-1002"):
    return page_files.as_text(portal.portal_run(number).chain())


def pages(name=NAME, text=None):
    return CasePages(name=name, content=page_files.compress(text or pages_text()))


def posting_run(number="INV-1002"):
    """A good run of MODEL_DRIVEN."""
    run, body = portal.portal_run(number), {"amount": portal.INVOICES[number]}
    output = {"status_code": 200, "body": {}, "request_method": "POST", "request_url": LEDGER, "request_body": body}
    times = dict.fromkeys(("created_at", "modified_at"), "2026-01-01T10:00:01")
    run.timeline.insert(0, entry("post", block_type="http_request", output=output, **times))
    return run


def with_fallback(code=CODE):
    """The code, with the model-driven blocks behind it for when it fails."""
    data, old = yaml.safe_load(code), yaml.safe_load(MODEL_DRIVEN)["workflow_definition"]["blocks"]
    fetch, post = data["workflow_definition"]["blocks"]
    failed = {"criteria_type": "jinja2_template", "expression": "{{ fetch_output is not defined or not fetch_output }}"}
    branches = [{"criteria": failed, "next_block_label": "sign_in"}, {"is_default": True, "next_block_label": "post"}]
    blocks = [
        fetch | {"continue_on_failure": True, "next_block_label": "has_failed"},
        {"label": "has_failed", "block_type": "conditional", "branch_conditions": branches},
        *(block | {"next_block_label": following["label"]} for block, following in pairwise(old)),
        post,
    ]
    read = "read_output.extracted_information.amount"
    post["body"] = {"amount": f"{{{{ {read} if read_output is defined else fetch_output.amount }}}}"}
    data["workflow_definition"] |= {"version": 2, "blocks": blocks}
    return yaml.safe_dump(data, sort_keys=False)
