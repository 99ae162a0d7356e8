"""When a turn stops to ask the user. Budgets are checked before each model call."""

from workflow_copilot import telemetry, wire
from workflow_copilot.copilot import listings
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.text import clip
from workflow_copilot.v1.turn_pb2 import PauseReason, UserAction, UserActionRequired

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

    diagnostics = listings.errors_first((await turn.draft.checked()).diagnostics)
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
