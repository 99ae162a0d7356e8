"""The loop in which the model edits the draft.

Each pass takes one step from the checkpoint and saves the next. So a new turn, a retry, a resume and
a takeover all start here in the same way.

Takes in the messages that the user sent while a turn ran. Each is taken in once, by whichever turn comes first.

When a turn stops to ask the user. Budgets are checked before each model call.
"""

import functools
import json
from collections.abc import Awaitable, Callable

from workflow_copilot import telemetry, wire
from workflow_copilot.copilot import attachments, context, draft_jobs, evidence
from workflow_copilot.copilot.agent import compaction, prompt, tools
from workflow_copilot.copilot.agent.streaming import TextStreamer
from workflow_copilot.copilot.checkpoint import Failure, HistoryEntry, Intervention, OpenCall, text_hash
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.endings import StillSteered, paragraphs
from workflow_copilot.json_input import Json
from workflow_copilot.llm import ConversationRefused, ModelFault, ModelReply, ModelRequest, prompt_tokens, section
from workflow_copilot.proof.report import what_it_broke
from workflow_copilot.store import Tx, chats
from workflow_copilot.store.database import P
from workflow_copilot.telemetry import log
from workflow_copilot.text import clip
from workflow_copilot.v1.copilot_pb2 import ChatMessage, SteeringState
from workflow_copilot.v1.turn_pb2 import (
    ErrorCode,
    PauseReason,
    Stage,
    Steered,
    TurnEvent,
    UserAction,
    UserActionRequired,
)

REPHRASE = "I could not work out an answer to that. Could you rephrase it?"
PROPOSED = "Here is the change for you to review."


@functools.lru_cache(maxsize=256)
def _prompt_hash(model_id: str, system: str, simulator_tools: bool) -> str:
    return text_hash(json.dumps([model_id, system, tools.definitions(simulator_tools)]))


class Agent:
    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._checkpoint = turn.checkpoint
        self._simulator_tools = turn.settings.simulator_tools
        rules = turn.settings.extra_rules, turn.organization.extra_rules or ""
        self._system = prompt.system_prompt(*rules, simulator_tools=self._simulator_tools)
        self._files = attachments.Expander(turn)

    async def run(self) -> None:
        """Go on until the turn is at rest. Raises ModelFault."""
        turn, checkpoint = self._turn, self._checkpoint
        prompt_hash = _prompt_hash(turn.model_id, self._system, self._simulator_tools)
        if checkpoint.prompt_hash != prompt_hash:  # Thinking blocks are bound to the prompt that they came from.
            checkpoint.prompt_hash = prompt_hash
            checkpoint.restart_conversation()
        checkpoint.request.message = await turn.redact_message(checkpoint.request.message)
        if checkpoint.intervention and await self._answer_pause(checkpoint.intervention):
            return
        while True:
            if checkpoint.open_calls:
                await tools.answer(turn, checkpoint.open_calls[0])
                del checkpoint.open_calls[0]
            elif checkpoint.question:
                if await self._unless_steered(turn.ask, checkpoint.question.text, checkpoint.question.options):
                    return
                checkpoint.question = None
                if checkpoint.messages:
                    checkpoint.tell(prompt.notice("question_overtaken"))
            elif await pause_if_spent(turn):
                return
            else:
                await _take_in_steering(turn)
                if await self._take_reply(await self._ask_model()) and await self._unless_steered(self._finish):
                    return
            await turn.save()

    async def _unless_steered(self, complete: Callable[P, Awaitable[None]], *args: P.args, **kwargs: P.kwargs) -> bool:
        """Complete the turn, and return whether that was done. It is not while a message from the user waits."""
        if await _waiting_messages(self._turn):  # Before any last words are said.
            return False
        try:
            await complete(*args, **kwargs)
        except StillSteered:
            return False
        return True

    async def _answer_pause(self, intervention: Intervention) -> bool:
        """Returns whether that completed the turn."""
        before = self._checkpoint.draft
        settled = await self._take_in(intervention)
        await context.announce_draft(self._turn, before)
        if settled:
            if await self._unless_steered(self._finish):
                return True
            self._checkpoint.restart_conversation()  # The model was not told of the user's draft.
        await self._turn.save()
        return False

    async def _take_in(self, intervention: Intervention) -> bool:
        """Apply the user's answer to a pause. Returns whether their draft can be proposed as it is."""
        turn, checkpoint = self._turn, self._checkpoint
        checkpoint.intervention = None
        if intervention.propose:
            turn.say("Here is the draft, as you asked. It failed its test run.")
            return True
        news = []
        if intervention.yaml is not None:
            checkpoint.edited_yaml, checkpoint.repairs = intervention.yaml, []
            valid = not (await turn.draft.checked()).errors
            if valid and not intervention.guidance and not self._failed_test():
                turn.say("Here is your corrected draft.")
                return True
            news += [prompt.notice("user_draft"), *await prompt.draft_sections(turn)]
        if intervention.guidance:
            guidance = await turn.redact_message(intervention.guidance)
            checkpoint.guidance.append(guidance)
            news += [prompt.notice("user_guidance"), section("request", guidance)]
        if checkpoint.messages:
            checkpoint.tell("\n\n".join(news))
        return False

    async def _ask_model(self) -> ModelReply:
        turn, checkpoint = self._turn, self._checkpoint
        while True:
            if not checkpoint.messages:
                checkpoint.messages = [{"role": "user", "content": await prompt.opening(turn)}]
            await evidence.redact_passwords_in_blocks(turn, checkpoint.messages[-1]["content"])
            if compaction.is_due(turn, self._system):
                await compaction.compact(turn)
                continue
            turn.progress(Stage.STAGE_THINKING, "Thinking")
            streamer = TextStreamer(turn)
            try:
                return await turn.model.complete(await self._request(), streamer)
            except ModelFault as fault:
                streamer.take_back()
                await self._recover_from(fault)

    async def _recover_from(self, fault: ModelFault) -> None:
        """Begin the conversation afresh if that can cure the fault, or else raise it."""
        checkpoint = self._checkpoint
        if isinstance(fault, ConversationRefused) and not checkpoint.budget.restarts:
            log.warning("the conversation was refused, and begins afresh", error=fault.raw)
            checkpoint.budget.restarts += 1
            checkpoint.restart_conversation()
        elif fault.code == ErrorCode.ERROR_CODE_PROMPT_TOO_LONG and compaction.can_help(checkpoint):
            await compaction.compact(self._turn)
        else:
            raise fault

    async def _request(self) -> ModelRequest:
        return ModelRequest(
            model=self._turn.model_id,
            system=self._system,
            messages=await self._files.expand(self._checkpoint.messages),
            max_tokens=self._turn.settings.max_output_tokens,
            tools=tools.definitions(self._simulator_tools),
            effort=self._turn.effort,
            cache=True,
        )

    async def _take_reply(self, reply: ModelReply) -> bool:
        """Add a reply to the conversation. Returns whether the model is done and the draft may stand."""
        turn, checkpoint = self._turn, self._checkpoint
        checkpoint.context_tokens = prompt_tokens(reply.usage) + reply.usage.output_tokens
        checkpoint.just_compacted = False
        checkpoint.said.append(reply.text)
        if reply.content:
            checkpoint.messages.append({"role": "assistant", "content": reply.content})
        checkpoint.open_calls = [_open_call(block, reply) for block in reply.content if block["type"] == "tool_use"]
        if checkpoint.open_calls:
            return False

        if reply.stop_reason in ("max_tokens", "pause_turn"):
            objection = prompt.notice("cut_off_text")
        elif errors := await turn.draft.own_errors():
            checkpoint.record_failure(errors[0].message, errors[0].block_label)
            objection = prompt.notice(
                "stopped_with_errors", errors=section("errors", draft_jobs.list_diagnostics(errors))
            )
        elif checkpoint.draft != checkpoint.starting_draft and (failure := self._failed_test()):
            checkpoint.record_failure(failure.error, failure.block_label)
            objection = prompt.notice("stopped_after_failed_test", error=section("failure", failure.error))
        elif broken := await self._untold_breaks():
            checkpoint.told_of_breaks = True
            objection = prompt.notice("stopped_after_breaking", report=section("replay", "\n".join(broken)))
        elif self._reply_may_be_hidden() and not checkpoint.asked_for_reply:
            checkpoint.asked_for_reply = True
            objection = prompt.notice("no_reply")
        else:
            return True
        checkpoint.tell(await turn.redact(objection))
        return False

    async def _untold_breaks(self) -> list[str]:
        checkpoint = self._checkpoint
        if checkpoint.told_of_breaks or not checkpoint.has_proposal or not self._simulator_tools:
            return []
        return what_it_broke(await self._turn.replay())

    def _reply_may_be_hidden(self) -> bool:
        """Words before a tool call may come as thinking, which is shown only where it can be told from reasoning."""
        if paragraphs(self._checkpoint.said[-2:]):  # At the end, or with the last tool call.
            return False
        return any(block["type"] == "thinking" for message in self._checkpoint.messages for block in message["content"])

    def _failed_test(self) -> Failure | None:
        test = self._checkpoint.test_of_draft()
        return test.failure if test else None

    async def _finish(self) -> None:
        checkpoint = self._checkpoint
        if not paragraphs(checkpoint.said):
            self._turn.say(PROPOSED if checkpoint.has_changed else REPHRASE)
        await self._turn.finish()


def _open_call(block: Json, reply: ModelReply) -> OpenCall:
    call = OpenCall(id=block["id"], name=block["name"], input=block["input"])
    if reply.stop_reason == "max_tokens":
        call.refusal = "cut_off_call"
    elif reply.stop_reason != "tool_use":
        call.refusal = "unfinished_call"
    elif call.id in reply.malformed_calls:
        call.refusal = "malformed_call"
    return call


async def _waiting_messages(turn: TurnContext) -> dict[int, ChatMessage]:
    return await turn.resources.database.read_committed(chats.waiting_steering, turn.row.chat_id)


async def _take_in_steering(turn: TurnContext) -> None:
    """Call it only when no tool call is open, since the API wants their results first."""
    messages, checkpoint = await _waiting_messages(turn), turn.checkpoint
    if not messages:
        return
    for message in messages.values():
        message.steering = SteeringState.STEERING_STATE_TAKEN_IN
        if message.turn_id != turn.row.id:  # It is older than this turn's request, which has the last word.
            checkpoint.history.append(HistoryEntry(sender="user", text=message.content, unanswered=True))
        else:
            checkpoint.guidance.append(message.content)
            if checkpoint.messages:
                checkpoint.tell(f"{prompt.notice('user_steering')}\n\n{section('request', message.content)}")
        turn.journal.emit(TurnEvent(steered=Steered(message_id=message.message_id, message=message.content)))

    async def mark(tx: Tx) -> None:
        for position, message in messages.items():
            await chats.mark_steering_taken(tx, turn.row.chat_id, position)
            await chats.replace_message(tx, turn.row.chat_id, position, message)

    # Nothing was awaited since the events, so one transaction holds them, the checkpoint and the marks.
    await turn.save(mark)


LISTED_DIAGNOSTICS = 100


async def pause_if_spent(turn: TurnContext) -> bool:
    turn.count_time()
    budget, settings, failure = turn.checkpoint.budget, turn.settings, turn.checkpoint.last_failure
    if budget.failed_attempts >= settings.max_retries:
        reason, why = PauseReason.PAUSE_REASON_FAILED_ATTEMPTS, failure.error
    elif budget.model_calls >= settings.max_model_calls:
        reason, why = PauseReason.PAUSE_REASON_CALL_BUDGET, f"The turn has made {budget.model_calls} model calls"
    elif budget.tokens >= settings.max_turn_tokens:
        reason, why = PauseReason.PAUSE_REASON_TOKEN_BUDGET, f"The turn has used {budget.tokens:,} tokens"
    elif budget.seconds >= settings.max_turn_seconds:
        reason, why = PauseReason.PAUSE_REASON_TIME_BUDGET, f"The turn has run for {budget.seconds:.0f} seconds"
    else:
        return False

    diagnostics = draft_jobs.errors_first((await turn.draft.checked()).diagnostics)
    actions = [UserAction.USER_ACTION_STOP, UserAction.USER_ACTION_INTERVENE, UserAction.USER_ACTION_CONTINUE]
    if turn.checkpoint.can_propose_anyway():
        actions.append(UserAction.USER_ACTION_PROPOSE)
    await turn.pause(
        UserActionRequired(
            reason=reason,
            retry_count=min(budget.failed_attempts, settings.max_retries),  # One reply may hold many edits.
            max_retries=settings.max_retries,
            last_error=clip(why, 2000),
            block_label=failure.block_label if budget.failed_attempts else "",
            diagnostics=wire.diagnostics(diagnostics[:LISTED_DIAGNOSTICS]),
            draft_yaml=turn.checkpoint.draft,
            actions=actions,
            usage=turn.usage(),
        )
    )
    telemetry.PAUSES.labels(PauseReason.Name(reason).removeprefix("PAUSE_REASON_").lower()).inc()
    return True
