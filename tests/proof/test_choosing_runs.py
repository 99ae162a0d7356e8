"""Runs are chosen for variety, and not only for being new."""

import json

from tests.support.runs import ran, run_of
from tests.support.turns import WORKFLOW
from workflow_copilot.store import runs
from workflow_copilot.v1.activity_pb2 import RecordRunRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest


async def test_a_rare_path_cause_or_format_is_chosen_before_the_many_that_are_alike(either_service):
    service = either_service
    workflow_id = (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=WORKFLOW))).workflow.workflow_id

    async def record(run_id, body, *more, status="completed", error="", **fields):
        blocks = [ran("fetch", output=json.dumps({"body": body})), *more]
        run = run_of(*blocks, run_id=run_id, status=status, error=error, workflow_id=workflow_id, **fields)
        await service.activity.RecordRun(RecordRunRequest(run=run))

    await record("old-format", {"orders": [1]})
    await record("rare-branch", {"data": [1]}, ran("refund"))
    await record("no-button", {"data": [1]}, ran("send", "failed"), status="failed", error="No button for order 7")
    for number in range(4):
        await record(f"slow-{number}", {"data": [1]}, ran("send", "failed"), status="failed", error=f"Slow: {number}s")
        await record(f"usual-{number}", {"data": [number] * (number + 1)})
    await record("unfinished", {"other": 1}, status="running")
    await record("test", {"other": 1}, copilot_test=True)

    chosen, total = await service.database.read(runs.choose_for_replay, "default", workflow_id, 6)
    assert chosen == ["usual-3", "slow-3", "no-button", "rare-branch", "old-format", "usual-2"]
    assert total == 11
