"""Asks the model for its next reply, and streams the reply's text to the user.

When the conversation outgrows the model's context, it is compacted first: a separate call summarizes the messages, and
the conversation restarts with the summary, the request and the draft.

If the API refuses the turn's earlier replies, as for a thinking block's signature, the conversation restarts from the
draft. That happens once, and a second refusal fails the turn.
"""

import functools
import json
from datetime import timedelta

from workflow_copilot import telemetry
from workflow_copilot.copilot import attachments, evidence
from workflow_copilot.copilot.agent import prompt, tools
from workflow_copilot.copilot.checkpoint import HistoryEntry
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.draft import text_hash
from workflow_copilot.llm import ConversationRefused, Listener, ModelFault, ModelReply, ModelRequest, section
from workflow_copilot.media import CHARS_PER_TOKEN
from workflow_copilot.store import chats
from workflow_copilot.store.database import now_micros
from workflow_copilot.text import clip
from workflow_copilot.v1.copilot_pb2 import ChatMessage, Sender
from workflow_copilot.v1.turn_pb2 import Compaction, ErrorCode, Progress, Stage, TextReset, TurnEvent, Usage

COMPACTION_NOTICE = "Earlier messages were summarized to fit within context limits."
COMPACT_AT_SHARE = 0.8
"""The conversation is compacted when it fills this share of the model's context."""
SMALLEST_TRANSCRIPT_CHARS = 4000
SUMMARY_CHARS = 8000


class ModelCaller:
    """Makes the model calls of one running turn."""

    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._effort = turn.organization.effort or turn.settings.effort
        rules, simulator_tools = turn.organization.extra_rules or "", turn.settings.simulator_tools
        self._system = prompt.system_prompt(turn.settings.extra_rules, rules, simulator_tools=simulator_tools)
        self._files = attachments.FileLoader(turn)
        self.prompt_hash = _prompt_hash(turn.model_id, self._system, simulator_tools)

    async def ask(self) -> ModelReply:
        """Return the model's next reply, after compacting or restarting the conversation if needed.

        Raises ModelFault.
        """
        turn, conversation = self._turn, self._turn.conversation
        while True:
            if not conversation.messages:
                conversation.messages = [{"role": "user", "content": await prompt.first_message(turn)}]
            await evidence.redact_passwords_in_blocks(turn, conversation.messages[-1]["content"])
            if self._can_compact() and self._is_nearly_full():
                await self._compact()
                continue
            turn.progress(Stage.STAGE_THINKING, "Thinking")
            request = ModelRequest(
                model=turn.model_id,
                system=self._system,
                messages=await self._files.with_files(conversation.messages),
                max_tokens=turn.settings.max_output_tokens,
                tools=tools.definitions(turn.settings.simulator_tools),
                effort=self._effort,
                cache=True,
            )
            try:
                return await self._complete(request, shows_text=True)
            except ModelFault as fault:
                if isinstance(fault, ConversationRefused) and not turn.budget.spent.restarts:
                    telemetry.log.warning("the API refused the conversation, so it is restarted", error=fault.raw)
                    turn.budget.spent.restarts += 1
                    conversation.restart()
                elif fault.code == ErrorCode.ERROR_CODE_PROMPT_TOO_LONG and self._can_compact():
                    await self._compact()
                else:
                    raise

    async def _complete(self, request: ModelRequest, shows_text: bool) -> ModelReply:
        model = self._turn.resources.model
        if model is None:  # This fault is retryable, since another replica, or this one later, may have credentials.
            raise ModelFault(ErrorCode.ERROR_CODE_MODEL_UNAVAILABLE, "this replica has no model credentials")
        listener = _TurnListener(self._turn, shows_text)
        try:
            return await model.complete(request, listener)
        except ModelFault:
            listener.reset_text()
            raise

    def _can_compact(self) -> bool:
        conversation = self._turn.conversation
        return not conversation.just_compacted and bool(conversation.history or len(conversation.messages) > 1)

    def _is_nearly_full(self) -> bool:
        """Whether the next request would have too many files, or would nearly fill the model's context."""
        conversation = self._turn.conversation
        if not attachments.REQUEST_LIMITS.allow(attachments.references(conversation.messages)):
            return True
        unread = sum(map(attachments.estimated_tokens, attachments.flatten(conversation.messages[-1]["content"])))
        known = conversation.context_tokens or len(self._system) // CHARS_PER_TOKEN
        return known + unread > self._turn.settings.context_tokens * COMPACT_AT_SHARE

    async def _compact(self) -> None:
        turn = self._turn
        turn.conversation.restart_from_summary(await self._summarize())
        turn.journal.emit(TurnEvent(compaction=Compaction(message=COMPACTION_NOTICE)))
        notice = ChatMessage(sender=Sender.SENDER_SYSTEM, content=COMPACTION_NOTICE, turn_id=turn.row.id)
        await turn.save(lambda tx: chats.add_message(tx, turn.row.chat_id, notice), lock_chat=True)

    async def _summarize(self) -> str:
        """Have the model summarize the conversation. Each message is first truncated, so that all fit its context."""
        turn = self._turn
        entries = [
            entry.model_copy(update={"text": await evidence.redact_passwords(turn, entry.text)})
            for entry in _transcript(turn)
        ]
        size = turn.settings.context_tokens * CHARS_PER_TOKEN // 2
        system, effort = prompt.read_text("summarize.md"), "none" if self._effort == "none" else "low"
        while True:
            share = max(size // len(entries), 100)
            text = prompt.json_lines([entry.model_copy(update={"text": clip(entry.text, share)}) for entry in entries])
            message = {"role": "user", "content": section("record", await turn.redact(text))}
            request = ModelRequest(turn.model_id, system, [message], turn.settings.max_output_tokens, effort=effort)
            try:
                reply = await self._complete(request, shows_text=False)
                return clip(reply.text.strip() or text, SUMMARY_CHARS)
            except ModelFault as fault:  # The model's real context may be smaller than the setting says.
                size = min(size, len(text))
                if fault.code != ErrorCode.ERROR_CODE_PROMPT_TOO_LONG or size <= SMALLEST_TRANSCRIPT_CHARS:
                    raise
                size //= 4


@functools.lru_cache(maxsize=256)
def _prompt_hash(model_id: str, system: str, simulator_tools: bool) -> str:
    return text_hash(json.dumps([model_id, system, tools.definitions(simulator_tools)]))


def _transcript(turn: TurnContext) -> list[HistoryEntry]:
    """Return the messages to summarize: the previous summary, the chat's history and this turn's conversation."""
    conversation = turn.conversation
    entries = [HistoryEntry(sender="earlier summary", text=conversation.summary)] if conversation.summary else []
    entries += [*conversation.history, HistoryEntry(sender="user", text=turn.request.message)]
    for message in conversation.messages[1:]:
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


class _TurnListener(Listener):
    """Counts a model call's tokens, and streams its retries and (with `shows_text`) its text to the turn's clients."""

    def __init__(self, turn: TurnContext, shows_text: bool) -> None:
        self._turn = turn
        self._shows_text = shows_text
        self._has_shown_text = False
        self._is_first_text = turn.row.epoch == 1 and not any(turn.conversation.said)

    def text(self, text: str) -> None:
        if not self._shows_text:
            return
        if self._is_first_text:
            telemetry.FIRST_TEXT.observe((now_micros() - self._turn.row.create_time) / 1e6)
        self._has_shown_text, self._is_first_text = True, False
        self._turn.journal.text(self._turn.conversation.segment, text)

    def used(self, usage: Usage) -> None:
        self._turn.count_usage(usage)

    async def retrying(self, attempt: int, max_attempts: int, delay: float) -> None:
        self.reset_text()
        message = f"The model call failed; trying again ({attempt} of {max_attempts})"
        progress = Progress(stage=Stage.STAGE_RETRYING, message=message, attempt=attempt, max_attempts=max_attempts)
        progress.delay.FromTimedelta(timedelta(seconds=delay))
        self._turn.journal.emit(TurnEvent(progress=progress))

    def reset_text(self) -> None:
        """Tell clients to erase the text that a failed call has shown."""
        if self._has_shown_text:
            self._has_shown_text = False
            self._turn.journal.emit(TurnEvent(text_reset=TextReset(segment=self._turn.conversation.segment)))
