"""Summarizes earlier messages when a conversation outgrows the model's context."""

import json

from workflow_copilot.copilot import attachments, evidence
from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.streaming import TurnListener
from workflow_copilot.copilot.checkpoint import Checkpoint, HistoryEntry
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import ModelFault, ModelRequest, section
from workflow_copilot.media import CHARS_PER_TOKEN
from workflow_copilot.store import chats
from workflow_copilot.text import clip
from workflow_copilot.v1.copilot_pb2 import ChatMessage, Sender
from workflow_copilot.v1.turn_pb2 import Compaction, ErrorCode, TurnEvent

NOTICE = "Earlier messages were summarized to fit within context limits."
NEARLY_FULL = 0.8
SMALLEST_RECORD_CHARS = 4000
SUMMARY_CHARS = 8000


def can_help(checkpoint: Checkpoint) -> bool:
    return not checkpoint.just_compacted and bool(checkpoint.history or len(checkpoint.messages) > 1)


def is_due(turn: TurnContext, system: str) -> bool:
    checkpoint = turn.checkpoint
    if not can_help(checkpoint):
        return False
    if not attachments.ONE_REQUEST.holds(attachments.references(checkpoint.messages)):
        return True
    unread = sum(map(attachments.tokens, attachments.flatten(checkpoint.messages[-1]["content"])))
    known = checkpoint.context_tokens or len(system) // CHARS_PER_TOKEN
    return known + unread > turn.settings.context_tokens * NEARLY_FULL


async def compact(turn: TurnContext) -> None:
    """The conversation begins afresh with the summary, the request and the draft."""
    checkpoint = turn.checkpoint
    checkpoint.summary = await _summarize(turn)
    checkpoint.history, checkpoint.just_compacted = [], True
    checkpoint.restart_conversation()
    turn.journal.emit(TurnEvent(compaction=Compaction(message=NOTICE)))
    notice = ChatMessage(sender=Sender.SENDER_SYSTEM, content=NOTICE, turn_id=turn.row.id)
    await turn.save(lambda tx: chats.add_message(tx, turn.row.chat_id, notice), lock_chat=True)


async def _summarize(turn: TurnContext) -> str:
    entries = [
        entry.model_copy(update={"text": await evidence.redact_passwords(turn, entry.text)})
        for entry in _record(turn.checkpoint)
    ]
    size = turn.settings.context_tokens * CHARS_PER_TOKEN // 2
    instructions, effort = prompt.text_of("summarize.md"), "none" if turn.effort == "none" else "low"
    while True:
        share = max(size // len(entries), 100)
        record = prompt.json_lines([entry.model_copy(update={"text": clip(entry.text, share)}) for entry in entries])
        message = {"role": "user", "content": section("record", await turn.redact(record))}
        request = ModelRequest(turn.model_id, instructions, [message], turn.settings.max_output_tokens, effort=effort)
        try:
            reply = await turn.model.complete(request, TurnListener(turn))
        except ModelFault as fault:
            # The model's real context may be smaller than the setting says.
            if fault.code != ErrorCode.ERROR_CODE_PROMPT_TOO_LONG or min(size, len(record)) <= SMALLEST_RECORD_CHARS:
                raise
            size = min(size, len(record)) // 4
        else:
            return clip(reply.text.strip() or record, SUMMARY_CHARS)


def _record(checkpoint: Checkpoint) -> list[HistoryEntry]:
    entries = [HistoryEntry(sender="earlier summary", text=checkpoint.summary)] if checkpoint.summary else []
    entries += [*checkpoint.history, HistoryEntry(sender="user", text=checkpoint.request.message)]
    for message in checkpoint.messages[1:]:
        speaker = "assistant" if message["role"] == "assistant" else "service"
        for block in message["content"]:
            if block["type"] == "text":
                entries.append(HistoryEntry(sender=speaker, text=block["text"]))
            elif block["type"] == "tool_use":
                entries.append(HistoryEntry(sender=f"assistant, to {block['name']}", text=json.dumps(block["input"])))
            elif block["type"] == "tool_result":
                parts = [part.get("text") or f"[{part['media_type']}]" for part in attachments.flatten([block])]
                entries.append(HistoryEntry(sender="tool", text="\n".join(parts)))
    return entries
