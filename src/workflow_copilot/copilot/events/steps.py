"""A turn's steps: its log, cut down to what a client still shows afterwards. They outlive the log."""

from collections.abc import Iterable, Sequence

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.store import Tx, turns
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.turn_pb2 import Stage, TurnEvent, TurnSteps

MAX_BYTES = 1_500_000
"""Leaves room, in a client's default 4 MiB, for the turn with its draft and text."""


def shown_text(events: Iterable[TurnEvent]) -> dict[int, str]:
    """What a client that saw these events shows, by segment."""
    pieces: dict[int, list[str]] = {}
    for event in events:
        if event.HasField("text_delta"):
            pieces.setdefault(event.text_delta.segment, []).append(event.text_delta.text)
        elif event.HasField("text_reset"):
            pieces.pop(event.text_reset.segment, None)
    return {segment: "".join(texts) for segment, texts in pieces.items()}


async def of_turn(tx: Tx, turn: TurnRow) -> TurnSteps:
    if not turn.events_expired:
        return fold(await turns.events_after(tx, turn.id, 0))
    return await turns.load_steps(tx, turn.id) or TurnSteps(truncated=True)


async def expire_events(tx: Tx, ended_before: int, limit: int) -> int:
    """Keep only the steps of some turns that ended long ago."""
    expired = await turns.mark_expired(tx, ended_before, limit)
    for turn in expired:
        await turns.replace_log(tx, turn, fold(await turns.events_after(tx, turn.id, 0)))
    return len(expired)


def fold(log: Sequence[TurnEvent]) -> TurnSteps:
    """It changes the events."""
    texts = shown_text(log)
    steps: dict[object, TurnEvent] = {}  # Of two under one key, the later stays, in the later place.
    for event in log:
        key: object = event.sequence
        match event.WhichOneof("event"):
            case "text_delta" if event.text_delta.segment in texts:
                key, event.text_delta.text = ("text", event.text_delta.segment), ""
            case "text_delta" | "text_reset":
                continue
            case "progress" if event.progress.stage != Stage.STAGE_TESTING:
                continue
            case "tool_call":  # After a takeover, a call that had not ended is made again.
                key = event.tool_call.call_id
            case "user_action_required":
                event.user_action_required.ClearField("draft_yaml")
            case "completed":
                event.completed.ClearField("draft_yaml")
                if proposal_id := event.completed.proposal.proposal_id:
                    event.completed.proposal.CopyFrom(Proposal(proposal_id=proposal_id))
        steps.pop(key, None)
        steps[key] = event
    for segment, text in texts.items():
        steps["text", segment].text_delta.text = text
    return _fitted(TurnSteps(events=steps.values()))


def _fitted(steps: TurnSteps) -> TurnSteps:
    """The oldest give way first: their diffs, then their changes, then they themselves."""
    excess = steps.ByteSize() - MAX_BYTES
    edits = [event.draft_changed for event in steps.events if event.HasField("draft_changed")]
    for omit in (draft_jobs.omit_diff, draft_jobs.omit_changes):
        for edit in edits:
            if excess > 0:
                excess -= edit.ByteSize()
                omit(edit)
                excess += edit.ByteSize()
    while excess > 0:
        excess -= steps.events.pop(0).ByteSize()
        steps.truncated = True
    return steps
