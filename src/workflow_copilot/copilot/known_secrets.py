"""Gathers the secrets that a message, a turn or a run may quote, so that they can be redacted there.

A password is recognized only by its field in a workflow. In a message or a run's error, it looks like any other
word. So each function here finds the workflow texts that something is about, and a worker reads their secrets.
"""

from collections.abc import Iterable

from workflow_copilot.copilot.checkpoint import find_checkpoint
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, proposals, turns, workflows
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.v1.turn_pb2 import Turn
from workflow_copilot.workflow.secrets.redact import Redactor
from workflow_copilot.workflow.text import WorkflowText, redactor_for


async def of_texts(resources: Resources, organization: str, texts: Iterable[str]) -> Redactor:
    """Return a redactor for the secrets of some workflow texts."""
    return await resources.workers.run(redactor_for, _for_workers(resources, organization, texts))


async def of_turn(resources: Resources, organization: str, turn_id: str, *more_texts: str) -> Redactor:
    """Return a redactor for the secrets in a turn's base text and its draft, if still stored, and in `more_texts`."""
    texts = await resources.database.read(_texts_of_turn, organization, turn_id)
    return await of_texts(resources, organization, [*texts, *more_texts])


async def texts_of_message(
    resources: Resources, organization: str, sent: SendMessageRequest, workflow_id: str
) -> list[WorkflowText]:
    """Return a message's YAML, its stored workflow and its chat's pending proposal, wrapped for a worker."""
    texts = [sent.workflow_yaml]
    if sent.chat_id or workflow_id:
        texts += await resources.database.read_committed(_texts_of_chat, organization, sent, workflow_id)
    return _for_workers(resources, organization, texts)


async def texts_of_run(resources: Resources, organization: str, run: Run, *more_texts: str) -> list[WorkflowText]:
    """Return the workflow texts whose secrets a run may quote, wrapped for the worker that will redact the run."""
    texts = await resources.database.read(workflows.texts_quoted_by, organization, run)
    return _for_workers(resources, organization, [*texts, *more_texts])


def _for_workers(resources: Resources, organization: str, texts: Iterable[str]) -> list[WorkflowText]:
    return [resources.text(organization, text) for text in set(texts) if text]


async def _texts_of_chat(tx: Tx, organization: str, sent: SendMessageRequest, workflow_id: str) -> list[str]:
    pending = None
    if sent.chat_id:
        workflow_id = (await chats.get(tx, organization, sent.chat_id)).chat.workflow_id
        pending = await proposals.pending(tx, sent.chat_id)
    # This is read last, so that a proposal that is accepted meanwhile is among the texts.
    stored = await workflows.get(tx, organization, workflow_id, sent.base_version)
    return [stored.yaml, pending.workflow_yaml] if pending else [stored.yaml]


async def _texts_of_turn(tx: Tx, organization: str, turn_id: str) -> list[str]:
    turn = await turns.get(tx, organization, turn_id)
    if checkpoint := await find_checkpoint(tx, turn_id):
        return [checkpoint.draft.base.yaml, checkpoint.draft.text]
    if proposal_id := Turn.FromString(turn.outcome or b"").proposal_id:
        proposal = await proposals.get(tx, organization, proposal_id)
        return [proposal.base_yaml, proposal.workflow_yaml]
    return []
