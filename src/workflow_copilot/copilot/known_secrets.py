"""The secrets of the workflow that a user's words are about, so that they are masked before anything is stored."""

from workflow_copilot.copilot.checkpoint import Checkpoint, UnreadableCheckpoint
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, proposals, turns, workflows
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.workflow.secrets.redact import Redactor
from workflow_copilot.workflow.text import redactor_for


async def of_message(resources: Resources, organization: str, sent: SendMessageRequest) -> Redactor:
    """Those of the text that came with it, of the stored workflow, and of the chat's pending proposal."""
    texts = [sent.workflow_yaml]
    if sent.chat_id or sent.workflow_id:
        texts += await resources.database.read(_stored_texts, organization, sent)
    return await _redactor(resources, organization, texts)


async def of_turn(resources: Resources, organization: str, turn_id: str, corrected_draft: str = "") -> Redactor:
    """Those of the text that it began with, and of its draft."""
    texts = await resources.database.read(_turn_texts, organization, turn_id)
    return await _redactor(resources, organization, [corrected_draft, *texts])


async def _redactor(resources: Resources, organization: str, texts: list[str]) -> Redactor:
    shelved = [resources.text(organization, text) for text in set(texts) if text]
    return await resources.workers.run(redactor_for, shelved)


async def _stored_texts(tx: Tx, organization: str, sent: SendMessageRequest) -> list[str]:
    workflow_id, pending = sent.workflow_id, None
    if sent.chat_id:
        workflow_id = (await chats.get(tx, organization, sent.chat_id)).chat.workflow_id
        pending = await proposals.pending(tx, sent.chat_id)
    stored = await workflows.get(tx, organization, workflow_id, sent.base_version)
    return [stored.yaml, pending.workflow_yaml] if pending else [stored.yaml]


async def _turn_texts(tx: Tx, organization: str, turn_id: str) -> list[str]:
    if not (await turns.get(tx, organization, turn_id)).is_open:
        return []  # It takes no more words.
    try:
        checkpoint = Checkpoint.decode(await turns.load_checkpoint(tx, turn_id))
    except UnreadableCheckpoint:
        return []  # The runner ends the turn, and the words are not stored.
    return [checkpoint.base.yaml, checkpoint.draft]
