"""A workflow whose versions and runs a test records in a line each, to see what becomes of its incident."""

import itertools

from tests.support.account import TEMPLATE, Account
from tests.support.runs import ran, run_of
from tests.support.turns import stored, update
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.account_pb2 import RollBackWorkflowRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, PublishWorkflowRequest

OPEN, MUTED, RESOLVED = pb.INCIDENT_STATE_OPEN, pb.INCIDENT_STATE_MUTED, pb.INCIDENT_STATE_RESOLVED
_numbers = itertools.count(1)


def executions(words):
    """Block executions from words: `a` completed, and `a:failed` has that status."""
    return [ran(*word.split(":"), block_type="wait") for word in words.split()]


class History(Account):
    """A workflow that is not linked to Skyvern. Its runs come from RecordRun."""

    @classmethod
    async def of(cls, service, text):
        history = cls(service, None)
        created = await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=text))
        history.workflow_id = created.workflow.workflow_id
        return history

    async def record(self, *blocks, version=0, status="completed", error="", **fields):
        run = run_of(*blocks, run_id=f"run-{next(_numbers)}", status=status, error=error, **fields)
        run.workflow_id, run.workflow_version = self.workflow_id, version
        await self.service.activity.RecordRun(pb.RecordRunRequest(run=run))
        return run.run_id

    async def completes(self, words, version=0, **fields):
        return await self.record(*executions(words), version=version, **fields)

    async def fails(self, label, version=0, reason=TEMPLATE, block_type="wait", **fields):
        blocks = [ran(label, "failed", failure_reason=reason, block_type=block_type)] if label else []
        return await self.record(*blocks, version=version, status="failed", error=reason, **fields)

    async def incident(self):
        (incident,) = await self.incidents(workflow_id=self.workflow_id)
        return incident


async def edit(account, text):
    latest = await stored(account.service, account.workflow_id)
    return await update(account.service, account.workflow_id, text, latest.version)


async def publish(account, text=None):
    if text:
        await edit(account, text)
    await account.service.workflows.PublishWorkflow(PublishWorkflowRequest(workflow_id=account.workflow_id, force=True))


async def roll_back(account, **fields):
    await account.service.account.RollBackWorkflow(RollBackWorkflowRequest(workflow_id=account.workflow_id, **fields))
