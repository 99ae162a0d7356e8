"""Tells clients that the draft has changed."""

from workflow_copilot.copilot import draft_changes
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.v1.turn_pb2 import DraftChanged, TurnEvent


async def announce(turn: TurnContext, before: str) -> None:
    """If the draft is no longer `before`. Save next, awaiting nothing else, so that GetTurn never lags the event."""
    checkpoint = turn.checkpoint
    if checkpoint.draft != before:
        change = await turn.draft.work(draft_changes.describe, checkpoint.base.yaml, before)
        turn.journal.emit(TurnEvent(draft_changed=DraftChanged.FromString(change)))
