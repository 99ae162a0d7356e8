"""Runs one turn from its checkpoint until it next comes to rest, whatever goes wrong."""

from datetime import timedelta

from workflow_copilot import telemetry
from workflow_copilot.copilot.agent import slash_commands
from workflow_copilot.copilot.agent.loop import Agent
from workflow_copilot.copilot.checkpoint import UnreadableCheckpoint
from workflow_copilot.copilot.events.journal import Fenced, Journal
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.copilot.turn.endings import Ending
from workflow_copilot.llm import ModelFault
from workflow_copilot.revocation import AccessEnded
from workflow_copilot.store.database import is_outage
from workflow_copilot.telemetry import log
from workflow_copilot.v1.turn_pb2 import ErrorCode, StreamError, Usage
from workflow_copilot.workers.pool import CapExceeded

MAX_CRASHES = 3
"""Takeovers in a row with no step between them. One more, and the turn itself is the suspect."""


async def play(turn: TurnContext) -> None:
    """Raises only if it cannot or may not bring the turn to rest: Fenced, AccessEnded, or the store's error."""
    try:
        if slash_commands.is_command(turn.checkpoint.request.message):
            await slash_commands.run(turn)
        else:
            await Agent(turn).run()
    except ModelFault as fault:
        await turn.fail(_model_error(fault))
    except CapExceeded as error:
        message = f"Work on this workflow was stopped: {error}"
        await turn.fail(StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_LIMIT_EXCEEDED))
    except Exception as error:
        if isinstance(error, Fenced | AccessEnded) or is_outage(error):
            raise
        await turn.fail(_internal_error())
    finally:
        await turn.bill_the_rest()


async def give_up(journal: Journal, error: StreamError) -> None:
    """End a turn without reading its checkpoint."""
    await journal.close(lambda tx, chat, last: Ending(tx, journal.turn, chat.chat, last).fail(error, Usage()))
    telemetry.TURNS.labels("failed").inc()
    log.error("gave up on a turn", turn_id=journal.turn.id, crashes=journal.turn.crashes)


def runner_lost_error() -> StreamError:
    message = "The service was interrupted again and again while working on this — please retry"
    return StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_RUNNER_LOST)


def unreadable_error(problem: UnreadableCheckpoint) -> StreamError:
    reference = telemetry.new_reference()
    log.error("a checkpoint cannot be read", problem=str(problem), reference=reference)
    message = "This turn's saved state cannot be read, so it cannot go on. Send your message again."
    return StreamError(message=message, code=ErrorCode.ERROR_CODE_CHECKPOINT_UNREADABLE, reference=reference)


def _model_error(fault: ModelFault) -> StreamError:
    reference = telemetry.new_reference()
    log.error("model call failed", code=fault.name, error=fault.raw, reference=reference)
    error = StreamError(message=fault.message, retryable=fault.retryable, code=fault.code, reference=reference)
    if fault.retryable and fault.retry_after:
        error.retry_after.FromTimedelta(timedelta(seconds=fault.retry_after))
    return error


def _internal_error() -> StreamError:
    reference = telemetry.new_reference()
    log.exception("turn failed", reference=reference)
    message = f"Something went wrong on our side — please retry (reference {reference})"
    return StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_INTERNAL, reference=reference)
