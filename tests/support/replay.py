"""Workflows with the runs that a real Skyvern made of them, and runs written as it would record them."""

import json
from pathlib import Path

from google.protobuf.json_format import ParseDict

from tests.support.runs import ran
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, Run
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest

ROOT = Path(__file__).parents[2]
_FOLDERS = {
    (folder / "orders.yaml").read_text(): folder
    for folder in (ROOT / "examples/replay", ROOT / "tests/replay/signed_in")
}
ORDERS, SIGNED_IN = _FOLDERS


def changed(text, replacements):
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return text


NEW_LIST = "list_orders_output.body.data.orders"
EITHER_LIST = "(list_orders_output.body.data | default(list_orders_output.body)).orders"
NEW_FORMAT_ONLY = changed(ORDERS, {"list_orders_output.body.orders": NEW_LIST})
BOTH_FORMATS = changed(ORDERS, {"list_orders_output.body.orders": EITHER_LIST})


def recorded(text):
    """For ORDERS, two good runs in the old format and a failed one in the new."""
    return [ParseDict(run, Run()) for run in json.loads((_FOLDERS[text] / "runs.json").read_text())]


def requested(label, method, url, body=None, *, status=200, answer=None):
    output = {"status_code": status, "body": answer, "request_method": method, "request_url": url}
    output |= {"request_headers": {"Content-Type": "application/json"}, "request_body": body, "headers": {}}
    return ran(label, "completed" if status < 300 else "failed", block_type="http_request", output=json.dumps(output))


async def with_runs(service, text=ORDERS, runs=None, metadata=()):
    """Store a workflow and its runs. Returns its id."""
    created = await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=text), metadata=metadata)
    for run in recorded(text) if runs is None else runs:
        run.workflow_id, run.workflow_version = created.workflow.workflow_id, 1
        await service.activity.RecordRun(RecordRunRequest(run=run), metadata=metadata)
    return created.workflow.workflow_id
