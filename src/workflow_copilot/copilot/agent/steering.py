"""Takes in the messages that the user sent while a turn ran. Each is taken in once, by whichever turn comes first."""

from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.checkpoint import HistoryEntry
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.llm.sections import section
from workflow_copilot.store import Tx, chats, steering
from workflow_copilot.v1.copilot_pb2 import ChatMessage, SteeringState
from workflow_copilot.v1.turn_pb2 import Steered, TurnEvent


async def waiting(turn: TurnContext) -> dict[int, ChatMessage]:
    return await turn.resources.database.glance(steering.waiting, turn.row.chat_id)


async def take_in(turn: TurnContext) -> None:
    """Call it only when no tool call is open, since the API wants their results first."""
    messages, checkpoint = await waiting(turn), turn.checkpoint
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
            await steering.mark_taken(tx, turn.row.chat_id, position)
            await chats.replace_message(tx, turn.row.chat_id, position, message)

    # Nothing was awaited since the events, so one transaction holds them, the checkpoint and the marks.
    await turn.save(mark)
