"""The four ways in which a turn comes to rest. Each is one transaction, under the chat's lock."""

from collections.abc import Iterable
from dataclasses import dataclass

from workflow_copilot.copilot import proposals, states
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.copilot.events import shown_text
from workflow_copilot.copilot.journal import stamp
from workflow_copilot.revocation import Access, require_access
from workflow_copilot.store import Tx, chats, turns
from workflow_copilot.store import proposals as stored_proposals
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.copilot_pb2 import Chat, ChatMessage, Sender
from workflow_copilot.v1.turn_pb2 import (
    StreamError,
    Turn,
    TurnCancelled,
    TurnCompleted,
    TurnEvent,
    Usage,
    UserActionRequired,
)


class StillSteered(Exception):
    """The turn cannot be completed yet, since a message from the user waits for it."""


def paragraphs(segments: Iterable[str]) -> str:
    return "\n\n".join(text.strip() for text in segments if text.strip())


@dataclass(frozen=True)
class Ending:
    tx: Tx
    turn: TurnRow
    chat: Chat
    last_sequence: int

    async def complete(self, checkpoint: Checkpoint, answer: TurnCompleted, withdraw: bool) -> TurnEvent:
        """Complete the turn. With `withdraw`, the pending proposal is superseded though no new one is made.

        Raises StillSteered, or AccessEnded if the turn's key has ended. Either undoes the whole transaction.
        """
        if checkpoint.can_be_steered and await chats.waiting_steering(self.tx, self.turn.chat_id):
            raise StillSteered
        event = TurnEvent(completed=answer)
        if answer.HasField("proposal"):
            await proposals.offer(self.tx, self.turn.organization, self.chat, event.completed.proposal, checkpoint)
        elif withdraw:
            await stored_proposals.supersede_pending(self.tx, self.turn.chat_id, checkpoint.request.author)
        # After the offer, which may wait for a lock. From here to the commit, the key cannot be revoked.
        await require_access(self.tx, Access(self.turn.organization, checkpoint.request.key_id), lock=True)
        await self._say(
            ChatMessage(
                sender=Sender.SENDER_ASSISTANT,
                content=answer.message,
                response_type=answer.response_type,
                proposal_id=answer.proposal.proposal_id,
                options=answer.options,
            )
        )
        await chats.update(self.tx, self.turn.chat_id, notes=checkpoint.notes)
        outcome = Turn(response_type=answer.response_type, proposal_id=answer.proposal.proposal_id, usage=answer.usage)
        return await self._rest(event, outcome)

    async def pause(self, checkpoint: Checkpoint, question: UserActionRequired) -> TurnEvent:
        await turns.save_checkpoint(self.tx, self.turn, checkpoint.encode())
        return await self._rest(TurnEvent(user_action_required=question), Turn(usage=question.usage))

    async def fail(self, error: StreamError, usage: Usage) -> TurnEvent:
        """The last saved checkpoint stays, for RetryTurn."""
        await self._keep_shown_text()
        await self._say(ChatMessage(sender=Sender.SENDER_SYSTEM, content=error.message, error=error))
        return await self._rest(TurnEvent(error=error), Turn(error=error, usage=usage))

    async def cancel(self) -> TurnEvent:
        await self._keep_shown_text()
        return await self._rest(TurnEvent(cancelled=TurnCancelled()), Turn())

    async def _keep_shown_text(self) -> None:
        if text := paragraphs(shown_text(await turns.events_after(self.tx, self.turn.id, 0)).values()):
            await self._say(ChatMessage(sender=Sender.SENDER_ASSISTANT, content=text))

    async def _say(self, message: ChatMessage) -> None:
        message.turn_id = self.turn.id
        await chats.add_message(self.tx, self.turn.chat_id, message)

    async def _rest(self, closing: TurnEvent, outcome: Turn) -> TurnEvent:
        state = states.TRANSITIONS[self.turn.state, closing.WhichOneof("event") or ""]
        await turns.add_events(self.tx, stamp(self.turn, [closing], self.last_sequence))
        await turns.set_resting(self.tx, self.turn.id, state, closing.sequence, outcome)
        if state == "completed":  # Otherwise it holds the only copy of the draft.
            await turns.delete_checkpoint(self.tx, self.turn.id)
        return closing
