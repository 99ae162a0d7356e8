"""One runner's stint on one turn: from a checkpoint to the turn's next rest, whatever goes wrong."""

from datetime import timedelta

from workflow_copilot import telemetry
from workflow_copilot.copilot import commands
from workflow_copilot.copilot.agent import Agent
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.endings import Ending
from workflow_copilot.copilot.journal import Fenced, Journal
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import ModelFault
from workflow_copilot.telemetry import log
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import ErrorCode, StreamError, Usage

MAX_CRASHES = 3
"""Takeovers in a row with no step between them. One more, and the turn itself is the suspect."""

_STORE_FAILURES = (ErrorReason.ERROR_REASON_DATABASE_UNAVAILABLE, ErrorReason.ERROR_REASON_STORAGE_FULL)


async def play(turn: TurnContext) -> None:
    """Raises only if no closing event can be written: Fenced, or the store's ServiceError."""
    try:
        if commands.is_command(turn.checkpoint.request.message):
            await commands.run(turn)
        else:
            await Agent(turn).run()
    except ModelFault as fault:
        await turn.fail(_model_error(fault))
    except Exception as error:
        if isinstance(error, Fenced) or (isinstance(error, ServiceError) and error.reason in _STORE_FAILURES):
            raise
        await turn.fail(_internal_error())
    finally:
        await turn.bill_the_rest()


async def give_up(journal: Journal) -> None:
    """End a turn that has crashed too often. Its checkpoint is not read, since that may be what crashes."""
    message = "The service was interrupted again and again while working on this — please retry"
    error = StreamError(message=message, retryable=True, code=ErrorCode.ERROR_CODE_RUNNER_LOST)
    await journal.close(lambda tx, chat, last: Ending(tx, journal.turn, chat.chat, last).fail(error, Usage()))
    telemetry.TURNS.labels("failed").inc()
    log.error("gave up on a turn", turn_id=journal.turn.id, crashes=journal.turn.crashes)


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
