"""A turn's states, and the four ways in which it stops running: it is completed, paused, failed or cancelled.

Each ending is one transaction under the chat's lock. It writes one closing event, together with the turn's new state,
its message in the chat and its proposal.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from workflow_copilot.copilot import proposals
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.copilot.events import shown_text
from workflow_copilot.copilot.journal import stamp
from workflow_copilot.revocation import Access, require_access
from workflow_copilot.store import Tx, chats, turns
from workflow_copilot.store import proposals as stored_proposals
from workflow_copilot.store.chats import ChatRow
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.turns import State, TurnRow
from workflow_copilot.v1.copilot_pb2 import Chat, ChatMessage, Sender
from workflow_copilot.v1.event_pb2 import ChatChange
from workflow_copilot.v1.turn_pb2 import (
    StreamError,
    Turn,
    TurnCancelled,
    TurnCompleted,
    TurnEvent,
    Usage,
    UserActionRequired,
)

TRANSITIONS: dict[tuple[State, str], State] = {
    ("running", "completed"): "completed",
    ("running", "error"): "failed",
    ("running", "user_action_required"): "paused",
    ("running", "cancelled"): "cancelled",
    ("paused", "cancelled"): "cancelled",
    ("paused", "resume"): "running",
    ("failed", "retry"): "running",
}
"""A turn's next state, by its present state and the name of the closing event or the call that changes it."""


def paragraphs(segments: Iterable[str]) -> str:
    """Join the pieces of a reply into one text, with a blank line between them."""
    return "\n\n".join(text.strip() for text in segments if text.strip())


async def lock_turn(tx: Tx, organization: str, turn_id: str) -> tuple[ChatRow, TurnRow]:
    """Lock a turn's chat and then the turn, and return both."""
    chat = await chats.get(tx, organization, (await turns.get(tx, organization, turn_id)).chat_id, lock=True)
    return chat, await turns.get(tx, organization, turn_id, lock=True)


class UnreadSteering(Exception):
    """The turn cannot be completed yet, because the user sent it a message that the model has not read."""


@dataclass(frozen=True)
class Ending:
    """Stops a turn, in a transaction that has locked it and its chat. Each public method returns the closing event."""

    tx: Tx
    turn: TurnRow
    chat: Chat
    last_sequence: int
    author: Author

    async def complete(self, checkpoint: Checkpoint, answer: TurnCompleted, withdraw: bool) -> TurnEvent:
        """Complete the turn, and store its reply and proposal. `withdraw` drops the chat's pending proposal instead.

        Raises UnreadSteering, or AccessEnded if the turn's key is no longer valid. Either undoes the transaction.
        """
        has_model = checkpoint.conversation.prompt_hash  # A slash command leaves steering to the next turn.
        if has_model and await chats.waiting_steering(self.tx, self.turn.chat_id):
            raise UnreadSteering
        event = TurnEvent(completed=answer)
        if answer.HasField("proposal"):
            await proposals.offer(self.tx, self.turn.organization, self.chat, event.completed.proposal, checkpoint)
        elif withdraw:
            await stored_proposals.supersede_pending(self.tx, self.turn.chat_id, self.author)
        # This comes after the offer, which may wait for a lock. From here to the commit, the key cannot be revoked.
        await require_access(self.tx, Access(self.turn.organization, checkpoint.request.key_id), lock=True)
        await self._add_message(
            ChatMessage(
                sender=Sender.SENDER_ASSISTANT,
                content=answer.message,
                response_type=answer.response_type,
                proposal_id=answer.proposal.proposal_id,
                options=answer.options,
            )
        )
        await chats.set_notes(self.tx, self.turn.chat_id, checkpoint.conversation.notes)
        outcome = Turn(response_type=answer.response_type, proposal_id=answer.proposal.proposal_id, usage=answer.usage)
        return await self._close(event, outcome)

    async def pause(self, checkpoint: Checkpoint, question: UserActionRequired) -> TurnEvent:
        await turns.save_checkpoint(self.tx, self.turn, checkpoint.encode())
        return await self._close(TurnEvent(user_action_required=question), Turn(usage=question.usage))

    async def fail(self, error: StreamError, usage: Usage) -> TurnEvent:
        """Fail the turn. Its last saved checkpoint stays as it is, for RetryTurn."""
        await self._add_shown_text_to_chat()
        await self._add_message(ChatMessage(sender=Sender.SENDER_SYSTEM, content=error.message, error=error))
        return await self._close(TurnEvent(error=error), Turn(error=error, usage=usage))

    async def cancel(self) -> TurnEvent:
        await self._add_shown_text_to_chat()
        return await self._close(TurnEvent(cancelled=TurnCancelled()), Turn())

    async def _add_shown_text_to_chat(self) -> None:
        if text := paragraphs(shown_text(await turns.events_after(self.tx, self.turn.id, 0)).values()):
            await self._add_message(ChatMessage(sender=Sender.SENDER_ASSISTANT, content=text))

    async def _add_message(self, message: ChatMessage) -> None:
        message.turn_id = self.turn.id
        await chats.add_message(self.tx, self.turn.chat_id, message)

    async def _close(self, closing: TurnEvent, outcome: Turn) -> TurnEvent:
        state = TRANSITIONS[self.turn.state, closing.WhichOneof("event") or ""]
        await turns.add_events(self.tx, stamp(self.turn, [closing], self.last_sequence))
        await turns.set_resting(self.tx, self.turn.id, state, closing.sequence, outcome)
        stopped = ChatChange.CHAT_CHANGE_TURN_STOPPED
        await chats.log_change(self.tx, self.turn.organization, self.chat, stopped, self.author, self.turn.id)
        if state == "completed":  # In any other state, the checkpoint holds the only copy of the draft.
            await turns.delete_checkpoint(self.tx, self.turn.id)
        return closing
