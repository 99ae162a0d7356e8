"""What the panel's tests store in the service, and have the model do."""

import uuid

from tests.support.runs import ran, run_of
from tests.support.turns import WORKFLOW, history, set_field
from workflow_copilot.v1.activity_pb2 import RecordRunRequest
from workflow_copilot.v1.copilot_pb2 import SENDER_USER, ListChatsRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest

STUCK = [set_field("no_such_block", "url", "x")] * 3
"""Model calls that make a turn pause."""
THEIRS = WORKFLOW.replace("Keep this", "Keep that")
"""A colleague's edit, which merges with any other."""


async def create(service, title="Report", text=WORKFLOW):
    request = CreateWorkflowRequest(yaml=text.replace("Report", title))
    return (await service.workflows.CreateWorkflow(request)).workflow.workflow_id


async def fail(service, workflow_id, reason="The table was empty", **fields):
    """Records a failed run, and returns its incident's id."""
    block = ran("pause", "failed", failure_reason=reason)
    run = run_of(block, **{"run_id": uuid.uuid4().hex, "error": reason, "workflow_id": workflow_id} | fields)
    return (await service.activity.RecordRun(RecordRunRequest(run=run))).run.incident_id


async def stored_messages(service):
    """What users sent, chat by chat."""
    chats = (await service.copilot.ListChats(ListChatsRequest())).chats
    histories = [await history(service, chat.chat_id) for chat in chats]
    return [[one.content for one in each.messages if one.sender == SENDER_USER] for each in histories]
