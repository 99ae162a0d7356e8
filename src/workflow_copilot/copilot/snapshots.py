"""Chats and turns as they stand, for a client that has just arrived."""

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import states, steps
from workflow_copilot.copilot.admission import require_same_workflow
from workflow_copilot.copilot.checkpoint import Checkpoint, UnreadableCheckpoint
from workflow_copilot.copilot.turn.endings import shown_text
from workflow_copilot.store import Tx, chats, proposals, turns, workflows
from workflow_copilot.store.database import timestamp
from workflow_copilot.store.paging import Page
from workflow_copilot.v1.copilot_pb2 import GetChatHistoryResponse, GetTurnResponse
from workflow_copilot.v1.turn_pb2 import TextDelta, Turn

MAX_ANSWER_BYTES = 4_000_000


async def turn(tx: Tx, organization: str, turn_id: str) -> Turn:
    row = await turns.get(tx, organization, turn_id)
    snapshot = Turn(
        turn_id=row.id,
        chat_id=row.chat_id,
        state=states.to_wire(row.state),
        last_sequence=row.rest_sequence,
        create_time=timestamp(row.create_time),
    )
    snapshot.MergeFromString(row.outcome or b"")
    if row.state not in ("paused", "completed") and (body := await turns.find_checkpoint(tx, turn_id)):
        try:
            checkpoint = Checkpoint.decode(body)
            snapshot.draft_yaml = checkpoint.draft if row.state == "running" else checkpoint.edited_yaml or ""
        except UnreadableCheckpoint:
            if row.state == "failed":
                snapshot.error.retryable = False
    if row.is_open:
        events = await turns.events_after(tx, turn_id, 0)
        snapshot.last_sequence = events[-1].sequence
        snapshot.text.extend(TextDelta(segment=segment, text=text) for segment, text in shown_text(events).items())
        if row.state == "paused":
            snapshot.user_action_required.CopyFrom(events[-1].user_action_required)
    return snapshot


async def turn_with_steps(tx: Tx, organization: str, turn_id: str) -> GetTurnResponse:
    row = await turns.get(tx, organization, turn_id)
    return GetTurnResponse(turn=await turn(tx, organization, turn_id), steps=await steps.of_turn(tx, row))


async def history(tx: Tx, caller: Caller, chat_id: str, workflow_id: str, page: Page) -> GetChatHistoryResponse:
    if not chat_id:
        await workflows.latest_version(tx, caller.org, workflow_id)
        latest, _ = await chats.list_recent(tx, caller.org, workflow_id, caller.actor, Page(size=1))
        if not latest:
            return GetChatHistoryResponse()
        chat_id = latest[0].chat_id
    row = await chats.get(tx, caller.org, chat_id)
    require_same_workflow(row.chat, workflow_id)
    answer = GetChatHistoryResponse(chat=row.chat)
    if not page.token:
        answer.latest_turn.CopyFrom(await turn(tx, caller.org, row.latest_turn_id))
        if pending := await proposals.pending(tx, chat_id):
            answer.pending_proposal.CopyFrom(pending)
    messages, answer.next_page_token = await chats.list_messages(
        tx, chat_id, page, MAX_ANSWER_BYTES - answer.ByteSize()
    )
    for message in messages:
        if message.HasField("error") and message.turn_id == answer.latest_turn.turn_id:
            message.error.retryable = answer.latest_turn.error.retryable
    answer.messages.extend(messages)
    return answer
