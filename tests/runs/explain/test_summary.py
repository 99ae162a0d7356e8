"""What the model and the fallback may quote from a run."""

import json
from types import SimpleNamespace

from tests.support.runs import run_of, verdict
from tests.support.sketch import block, workflow
from workflow_copilot.runs.explain.summary import ATTEMPTS
from workflow_copilot.store import workflows
from workflow_copilot.v1.activity_pb2 import GenerateActivityStatusRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest


async def test_the_secrets_of_a_version_that_only_skyvern_has_are_redacted(service, model):
    ours, theirs = "k3y-of-the-workflow", "k3y-typed-into-skyvern"
    stored, edited = (workflow(block("call", "http_request", headers={"X-Api-Key": key})) for key in (ours, theirs))
    workflow_id = (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=stored))).workflow.workflow_id
    seen = SimpleNamespace(version_id="w_2", version=2, since_time=0, digest="edited", yaml=edited)
    await service.database.write(workflows.put_skyvern_version, "default", workflow_id, seen)
    run = run_of(error=f"The server refused {theirs} and {ours}", workflow_id=workflow_id, engine_version_id="w_2")
    model.play(*[verdict(7)] * ATTEMPTS)  # The score is invalid, so the fallback quotes the error too.

    status = (await service.activity.GenerateActivityStatus(GenerateActivityStatusRequest(run=run))).activity_status

    for shown in (json.dumps(model.requests), status.summary):
        assert "The server refused" in shown
        assert theirs not in shown
        assert ours not in shown
