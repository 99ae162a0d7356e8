"""The transaction that sends a message into an open turn. `agent.steering` takes it in."""

from workflow_copilot.caller import Caller
from workflow_copilot.copilot.admission import lock_turn, request_id_reused
from workflow_copilot.errors import ServiceError, too_large
from workflow_copilot.store import Tx, chats, steering
from workflow_copilot.v1.copilot_pb2 import ChatMessage, Sender, SteeringState, SteerTurnRequest
from workflow_copilot.v1.errors_pb2 import ErrorReason

MAX_WAITING = 20


async def send(tx: Tx, caller: Caller, sent: SteerTurnRequest, request_hash: str) -> ChatMessage:
    """A turn is completed under the same lock, so it either sees the message or has ended before it."""
    _, turn = await lock_turn(tx, caller.org, sent.turn_id)
    if sent.request_id and (repeat := await steering.find_by_request(tx, caller.org, sent.request_id)):
        first, first_hash = repeat
        if first_hash != request_hash:
            raise request_id_reused(sent.request_id)
        return first
    if not turn.is_open:
        problem = f"Turn {turn.id!r} is {turn.state}, so send the message with SendMessage"
        raise ServiceError(ErrorReason.ERROR_REASON_TURN_ENDED, problem, turn_id=turn.id, state=turn.state)
    if (count := len(await steering.waiting(tx, turn.chat_id))) >= MAX_WAITING:
        raise too_large("turn_id", count + 1, MAX_WAITING, "waiting messages with this one")

    message = ChatMessage(
        sender=Sender.SENDER_USER,
        content=sent.message,
        turn_id=turn.id,
        actor=caller.actor,
        steering=SteeringState.STEERING_STATE_WAITING,
    )
    await chats.add_message(tx, turn.chat_id, message)
    ((position, stored),) = (await chats.last_messages(tx, turn.chat_id, 1)).items()
    await steering.add(tx, caller.org, turn.chat_id, position, sent.request_id, request_hash)
    return stored
