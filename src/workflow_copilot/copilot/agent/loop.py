"""The loop in which the model edits the draft.

Each pass takes one step, a model call or a tool call, and saves the checkpoint. The checkpoint alone decides the next
step, so a new turn, a retry, a resume and a takeover all start here in the same way.

Before each model call the loop checks the turn's budgets, and reads any steering messages, which are those that the
user sent while the turn ran. When the model stops, the loop completes the turn or tells the model what is left to do.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from workflow_copilot import telemetry, wire
from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.agent import prompt, tools
from workflow_copilot.copilot.agent.model_calls import ModelCaller
from workflow_copilot.copilot.checkpoint import HistoryEntry, Intervention
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.endings import UnreadSteering, paragraphs
from workflow_copilot.llm import ModelReply, section
from workflow_copilot.proof.report import what_it_broke
from workflow_copilot.proof.savings import doubts
from workflow_copilot.store import Tx, chats
from workflow_copilot.text import clip
from workflow_copilot.v1.copilot_pb2 import ChatMessage, SteeringState
from workflow_copilot.v1.turn_pb2 import PauseReason, Steered, TurnEvent, UserAction, UserActionRequired

REPHRASE = "I could not work out an answer to that. Could you rephrase it?"
PROPOSED = "Here is the change for you to review."
MAX_PAUSE_DIAGNOSTICS = 100


async def run(turn: TurnContext) -> None:
    """Take steps until the turn has been completed or paused. Raises ModelFault."""
    conversation, model = turn.conversation, ModelCaller(turn)
    conversation.use_prompt(model.prompt_hash)
    turn.request.message = await turn.redact_message(turn.request.message)
    if conversation.intervention and await _resume_after_pause(turn, conversation.intervention):
        return
    while True:
        if conversation.open_calls:
            await tools.answer(turn, conversation.open_calls[0])
            del conversation.open_calls[0]
        elif conversation.question:
            if await _complete_unless_steered(turn, partial(turn.ask, conversation.question)):
                return
            conversation.question = None
            conversation.tell_model(prompt.notice("question_overtaken"))
        elif await _pause_if_budget_spent(turn):
            return
        else:
            await _read_steering(turn)
            reply = await model.ask()
            conversation.add_reply(reply)
            if not conversation.open_calls:
                if reason := await _why_not_finished(turn, reply):
                    conversation.tell_model(await turn.redact(reason))
                elif await _complete_unless_steered(turn, partial(_finish, turn)):
                    return
        await turn.save()


async def _why_not_finished(turn: TurnContext, reply: ModelReply) -> str | None:
    """After a reply with no tool call, return a message that tells the model what is left to do, if anything."""
    conversation = turn.conversation
    if reply.stop_reason in ("max_tokens", "pause_turn"):
        return prompt.notice("cut_off_text")
    if errors := await turn.checker.own_errors():
        turn.budget.record_failure(errors[0].message, errors[0].block_label)
        return prompt.notice("stopped_with_errors", errors=section("errors", draft_jobs.list_diagnostics(errors)))
    if turn.draft.is_edited and (failure := turn.draft.test_failure):
        turn.budget.record_failure(failure.error, failure.block_label)
        return prompt.notice("stopped_after_failed_test", error=section("failure", failure.error))
    if turn.settings.simulator_tools and turn.checkpoint.has_proposal and (notice := await _news_of_replay(turn)):
        return notice
    # What the model writes before a tool call may come as thinking, which the user is not always shown.
    has_replied = paragraphs(conversation.said[-2:])  # In this reply, or with its last tool call.
    blocks = (block for message in conversation.messages for block in message["content"])
    if not has_replied and not conversation.asked_for_reply and any(block["type"] == "thinking" for block in blocks):
        conversation.asked_for_reply = True
        return prompt.notice("no_reply")
    return None


async def _news_of_replay(turn: TurnContext) -> str | None:
    """Tell the model what the draft breaks, or else why its new code would be held. It is told of each only once."""
    conversation, replay = turn.conversation, await turn.replay()
    if not conversation.told_of_breaks and (broken := what_it_broke(replay)):
        conversation.told_of_breaks = True
        return prompt.notice("stopped_after_breaking", report=section("replay", "\n".join(broken)))
    if not conversation.told_of_saving and (saving := await turn.checker.saving(replay)) and (found := doubts(saving)):
        conversation.told_of_saving = True
        return prompt.notice("stopped_with_doubtful_saving", doubts=section("saving", "\n".join(found)))
    return None


async def _finish(turn: TurnContext) -> None:
    """Complete the turn, with a stock reply if the model wrote none."""
    if not paragraphs(turn.conversation.said):
        turn.say(PROPOSED if turn.draft.has_changed else REPHRASE)
    await turn.finish()


# Steering


async def _waiting_messages(turn: TurnContext) -> dict[int, ChatMessage]:
    return await turn.resources.database.read_committed(chats.waiting_steering, turn.row.chat_id)


async def _complete_unless_steered(turn: TurnContext, complete: Callable[[], Awaitable[None]]) -> bool:
    """Call `complete` and return True, unless the user has sent a message that the model has not read yet."""
    if await _waiting_messages(turn):  # The transaction checks too, but only after the closing text was sent.
        return False
    try:
        await complete()
    except UnreadSteering:
        return False
    return True


async def _read_steering(turn: TurnContext) -> None:
    """Add the messages that the user sent while a turn ran to the model's conversation, and mark them as read.

    All tool calls must have been answered, since the API wants their results first.
    """
    messages, conversation = await _waiting_messages(turn), turn.conversation
    if not messages:
        return
    for message in messages.values():
        message.steering = SteeringState.STEERING_STATE_TAKEN_IN
        if message.turn_id != turn.row.id:  # It is older than this turn's request, which therefore overrides it.
            conversation.history.append(HistoryEntry(sender="user", text=message.content, unanswered=True))
        else:
            conversation.guidance.append(message.content)
            conversation.tell_model(f"{prompt.notice('user_steering')}\n\n{section('request', message.content)}")
        turn.journal.emit(TurnEvent(steered=Steered(message_id=message.message_id, message=message.content)))

    async def mark_as_read(tx: Tx) -> None:
        for position, message in messages.items():
            await chats.mark_steering_taken(tx, turn.row.chat_id, position)
            await chats.replace_message(tx, turn.row.chat_id, position, message)

    # Nothing was awaited since the events, so one transaction holds them, the checkpoint and the marks.
    await turn.save(mark_as_read)


# Pauses


async def _pause_if_budget_spent(turn: TurnContext) -> bool:
    """Pause the turn and return True if it has failed too often, or has spent its calls, its tokens or its time."""
    turn.count_time()
    spent, settings, failure = turn.budget.spent, turn.settings, turn.budget.last_failure
    if spent.failed_attempts >= settings.max_retries:
        reason, why = PauseReason.PAUSE_REASON_FAILED_ATTEMPTS, failure.error
    elif spent.model_calls >= settings.max_model_calls:
        reason, why = PauseReason.PAUSE_REASON_CALL_BUDGET, f"The turn has made {spent.model_calls} model calls"
    elif spent.tokens >= settings.max_turn_tokens:
        reason, why = PauseReason.PAUSE_REASON_TOKEN_BUDGET, f"The turn has used {spent.tokens:,} tokens"
    elif spent.seconds >= settings.max_turn_seconds:
        reason, why = PauseReason.PAUSE_REASON_TIME_BUDGET, f"The turn has run for {spent.seconds:.0f} seconds"
    else:
        return False

    diagnostics = draft_jobs.errors_first((await turn.checker.checked()).diagnostics)
    actions = [UserAction.USER_ACTION_STOP, UserAction.USER_ACTION_INTERVENE, UserAction.USER_ACTION_CONTINUE]
    if turn.draft.can_be_proposed_anyway:
        actions.append(UserAction.USER_ACTION_PROPOSE)
    await turn.pause(
        UserActionRequired(
            reason=reason,
            retry_count=min(spent.failed_attempts, settings.max_retries),  # One reply may hold many failed edits.
            max_retries=settings.max_retries,
            last_error=clip(why, 2000),
            block_label=failure.block_label if spent.failed_attempts else "",
            diagnostics=wire.diagnostics(diagnostics[:MAX_PAUSE_DIAGNOSTICS]),
            draft_yaml=turn.draft.text,
            actions=actions,
            usage=turn.budget.usage_to_wire(),
        )
    )
    telemetry.PAUSES.labels(PauseReason.Name(reason).removeprefix("PAUSE_REASON_").lower()).inc()
    return True


async def _resume_after_pause(turn: TurnContext, intervention: Intervention) -> bool:
    """Apply the user's answer to a pause. Returns True if that completed the turn, with no model call."""
    before, turn.conversation.intervention = turn.draft.text, None
    is_ready = await _apply_intervention(turn, intervention)
    await turn.announce_draft(before)
    if is_ready:
        if await _complete_unless_steered(turn, turn.finish):
            return True
        turn.conversation.restart()  # The model was not told of the user's draft.
    await turn.save()
    return False


async def _apply_intervention(turn: TurnContext, intervention: Intervention) -> bool:
    """Apply the user's corrected draft and guidance. Returns whether the draft can be proposed with no model call."""
    if intervention.propose:
        turn.say("Here is the draft, as you asked. It failed its test run.")
        return True
    news = []
    if intervention.yaml is not None:
        turn.draft.replace(intervention.yaml)
        if not ((await turn.checker.checked()).errors or intervention.guidance or turn.draft.test_failure):
            turn.say("Here is your corrected draft.")
            return True
        news += [prompt.notice("user_draft"), *await prompt.draft_sections(turn)]
    if intervention.guidance:
        guidance = await turn.redact_message(intervention.guidance)
        turn.conversation.guidance.append(guidance)
        news += [prompt.notice("user_guidance"), section("request", guidance)]
    turn.conversation.tell_model("\n\n".join(news))
    return False
