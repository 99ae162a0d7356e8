"""Workflows with the runs that a real Skyvern made of them, and runs written as it would record them."""

import json
import time

from google.protobuf.json_format import ParseDict

from tests.support.paths import DATA, ROOT
from tests.support.runs import ran, run_of
from workflow_copilot.proof.replay.judging import Candidate, judge_each
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, Run
from workflow_copilot.v1.replay_pb2 import ReplayVerdict
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest
from workflow_copilot.workflow.text import WorkflowText

_FOLDERS = {(folder / "orders.yaml").read_text(): folder for folder in (ROOT / "examples/replay", DATA / "signed_in")}
ORDERS, SIGNED_IN = _FOLDERS


def changed(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


NEW_LIST = "list_orders_output.body.data.orders"
EITHER_LIST = "(list_orders_output.body.data | default(list_orders_output.body)).orders"
ASSUMED = 'for "ship", it is assumed that what it now sends is accepted'
NEW_FORMAT_ONLY = changed(ORDERS, {"list_orders_output.body.orders": NEW_LIST})
BOTH_FORMATS = changed(ORDERS, {"list_orders_output.body.orders": EITHER_LIST})

NEW_LIST_OR_NONE = "(list_orders_output.body.data | default([])).orders | default([])"
SHIPS_NOTHING = changed(NEW_FORMAT_ONLY, {NEW_LIST: f"{NEW_LIST_OR_NONE}\n      complete_if_empty: true"})
"""It takes the new format, and finds no order in the old."""


def recorded(text):
    """Return the recorded runs of a workflow.

    ORDERS has two good runs in the old format and a failed one in the new.
    """
    return [ParseDict(run, Run()) for run in json.loads((_FOLDERS[text] / "runs.json").read_text())]


def requested(label, method, url, body=None, *, status=200, answer=None, headers=None):
    output = {"status_code": status, "body": answer, "request_method": method, "request_url": url}
    output |= {
        "request_headers": {**(headers or {}), "Content-Type": "application/json"},
        "request_body": body,
        "headers": {},
    }
    return ran(label, "completed" if status < 300 else "failed", block_type="http_request", output=json.dumps(output))


def lasting(seconds, timed):
    """The run or block, with that time between its start and its end."""
    timed.start_time.FromSeconds(1_700_000_000)
    timed.end_time.FromSeconds(1_700_000_000 + seconds)
    return timed


async def with_runs(service, text=ORDERS, runs=None, metadata=()):
    """Store a workflow and its runs. Returns its id."""
    created = await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=text), metadata=metadata)
    for run in recorded(text) if runs is None else runs:
        run.workflow_id, run.workflow_version = created.workflow.workflow_id, 1
        await service.activity.RecordRun(RecordRunRequest(run=run), metadata=metadata)
    return created.workflow.workflow_id


# One verdict, with no service

API = "https://api.example"


def judge(text, run, that_ran, base=None, run_code=True):
    text, that_ran, base = (None if given is None else WorkflowText(given) for given in (text, that_ran, base))
    (replay,) = judge_each(
        Candidate(text, base, run_code), [(run.SerializeToString(), that_ran)], time.monotonic() + 60
    )
    return replay


def name(replay):
    return ReplayVerdict.Name(replay.verdict).removeprefix("REPLAY_VERDICT_")


def workflow(*blocks, parameters=(), **definition):
    definition |= {"parameters": list(parameters), "blocks": list(blocks)}
    return json.dumps({"title": "T", "workflow_definition": definition}, indent=1)


def get(label, path, **fields):
    return {"block_type": "http_request", "label": label, "url": API + path, **fields}


def post(label, path, body=None, **fields):
    return get(label, path, method="POST", body=body, **fields)


def extract(label, goal="Read the total", **fields):
    return {"block_type": "extraction", "label": label, "data_extraction_goal": goal, **fields}


def extracted(label, **data):
    return ran(label, block_type="extraction", output=json.dumps({"extracted_information": data}))


def completed(*blocks, **fields):
    return run_of(*blocks, status="completed", error="", **fields)


def parameter(key, kind="string", **fields):
    return {"parameter_type": "workflow", "key": key, "workflow_parameter_type": kind, **fields}
