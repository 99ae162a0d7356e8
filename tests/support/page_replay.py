"""Workflows for the portal in `portal`, their runs, and verdicts on those runs' pages."""

import json

import yaml

from tests.support.portal import CODE, INVOICES, WORKFLOW
from tests.support.replay import changed, post, requested
from tests.support.runs import ran, run_of
from workflow_copilot.proof.pages.judging import replay_on_pages
from workflow_copilot.workflow import WorkflowText

_DOCUMENT = yaml.safe_load(WORKFLOW)
SIGN_IN, OPEN, READ = _DOCUMENT["workflow_definition"]["blocks"]
LINES = yaml.safe_load(CODE)["workflow_definition"]["blocks"][0]["code"].splitlines(keepends=True)
"""Four lines that sign in, one that opens the invoice, and one that returns its amount."""


def text_of(*blocks, **settings):
    definition = _DOCUMENT["workflow_definition"] | {"blocks": list(blocks)}
    return json.dumps(_DOCUMENT | settings | {"workflow_definition": definition}, indent=1)


def code(lines=LINES, replacements=None, label="fast", **fields):
    source = changed("".join(lines), replacements or {})
    return {"block_type": "code", "label": label, "parameter_keys": ["number", "password"], "code": source, **fields}


def with_fallback(block):
    """The code, the model-driven blocks in case it fails, and a block that passes on the data of either."""
    failed = {"criteria": {"expression": "{{ not (fast_output | default(none)) }}"}, "next_block_label": "sign_in"}
    branches = [failed, {"is_default": True, "next_block_label": "result"}]
    result = "return {{ fast_output | default(none) or read_output.extracted_information }}"
    blocks = [
        block | {"continue_on_failure": True, "next_block_label": "choose"},
        {"block_type": "conditional", "label": "choose", "branch_conditions": branches},
        SIGN_IN | {"next_block_label": "open_invoice"},
        OPEN | {"next_block_label": "read"},
        READ | {"next_block_label": "result"},
        {"block_type": "code", "label": "result", "code": result},
    ]
    return text_of(*blocks)


def booking(source):
    return post("book", "/bookings", {"amount": f"{{{{ {source}.amount }}}}"})


def booked(number="INV-1002"):
    return requested("book", "POST", "https://api.example/bookings", {"amount": INVOICES[number]}, answer={"id": 1})


def as_run(recorded, *later, before=(), status="completed", **fields):
    """The Run of a `RecordedRun`, with more executions before and after its own."""
    own = [
        ran(one["label"], one["status"], block_type=one["block_type"], output=json.dumps(one["output"]))
        for one in (entry["block"] for entry in reversed(recorded.timeline))
    ]
    return run_of(*before, *own, *later, status=status, error="", inputs_json=json.dumps(recorded.inputs), **fields)


def on_pages(text, recorded, that_ran=WORKFLOW, run=None, chain=None, base=None):
    run, chain = run or as_run(recorded), chain or recorded.chain(that_ran)
    return replay_on_pages(WorkflowText(that_ran), run, chain, WorkflowText(text), base and WorkflowText(base))
