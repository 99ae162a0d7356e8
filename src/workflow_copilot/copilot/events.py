"""Reads a turn's events, as a stream or as steps. `journal` writes them.

A turn's steps are the events that a client still shows once the turn is over, with the text deltas merged. When an old
turn's events expire, only its steps are kept.
"""

from collections.abc import Iterable, Sequence

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.store import Database, Tx, turns
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.subscriptions import MAX_BATCH_EVENTS, Batch, Subscriptions
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.turn_pb2 import Stage, TurnEvent, TurnSteps

MAX_STEPS_BYTES = 1_500_000
"""The largest size of a turn's steps. It leaves room, in a client's default limit of 4 MiB, for the turn's draft."""


class TurnSubscriptions(Subscriptions[TurnEvent, TurnEvent]):
    """The open streams of turns' events, by turn id. A stream ends when its turn has paused or ended."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def _read(self, organization: str, log_id: str, cursor: int) -> Batch[TurnEvent]:
        return await self._database.read(_read_batch, organization, log_id, cursor)

    def _messages(self, events: Sequence[TurnEvent]) -> Iterable[TurnEvent]:
        return events


async def _read_batch(tx: Tx, organization: str, turn_id: str, after: int) -> Batch[TurnEvent]:
    turn = await turns.get(tx, organization, turn_id)
    if turn.events_expired:
        message = f"The events of turn {turn_id!r} have expired; GetChatHistory still has its messages"
        raise ServiceError(ErrorReason.ERROR_REASON_EVENTS_EXPIRED, message, turn_id=turn_id)
    events = await turns.events_after(tx, turn_id, after, MAX_BATCH_EVENTS)
    if not events and turn.state == "running" and after > (last := await turns.last_sequence(tx, turn)):
        raise invalid("after_sequence", f"is {after}, but the turn's latest event is {last}")
    return Batch(events, ends_stream=turn.state != "running")


def shown_text(events: Iterable[TurnEvent]) -> dict[int, str]:
    """Return the reply text that these events add up to, by segment. Each model call writes one segment."""
    pieces: dict[int, list[str]] = {}
    for event in events:
        if event.HasField("text_delta"):
            pieces.setdefault(event.text_delta.segment, []).append(event.text_delta.text)
        elif event.HasField("text_reset"):
            pieces.pop(event.text_reset.segment, None)
    return {segment: "".join(texts) for segment, texts in pieces.items()}


async def read_steps(tx: Tx, turn: TurnRow) -> TurnSteps:
    """Return a turn's steps: merged from its events, or as stored when those expired."""
    if not turn.events_expired:
        return merge_into_steps(await turns.events_after(tx, turn.id, 0))
    return await turns.load_steps(tx, turn.id) or TurnSteps(truncated=True)


async def expire_events(tx: Tx, ended_before: int, limit: int) -> int:
    """Replace the events of up to `limit` old turns with their steps, and return the number of those turns."""
    expired = await turns.mark_expired(tx, ended_before, limit)
    for turn in expired:
        await turns.replace_log(tx, turn, merge_into_steps(await turns.events_after(tx, turn.id, 0)))
    return len(expired)


def merge_into_steps(events: Sequence[TurnEvent]) -> TurnSteps:
    """Reduce a turn's events to those that a client shows afterwards, with text deltas merged. Modifies `events`."""
    texts = shown_text(events)
    steps: dict[object, TurnEvent] = {}  # Of two events with one key, the later one stays, in the later place.
    for event in events:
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
    return _truncated(TurnSteps(events=steps.values()))


def _truncated(steps: TurnSteps) -> TurnSteps:
    """Cut steps down to MAX_STEPS_BYTES, oldest first: by dropping diffs, then lists of changes, then whole steps."""
    excess = steps.ByteSize() - MAX_STEPS_BYTES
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
