"""The events that show a draft as it grows, and the steps that are kept of a past turn."""

from tests.support.turns import (
    DONE,
    HANG,
    WORKFLOW,
    call,
    kind,
    open_turn,
    read_until,
    resume,
    send,
    set_field,
    set_wait,
    shown,
    waiting,
)
from workflow_copilot.copilot.events import MAX_STEPS_BYTES, expire_events, merge_into_steps
from workflow_copilot.store.database import now_micros
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import DraftChanged, TurnEvent
from workflow_copilot.workflow.compare.lines import unified_diff


def edits(events):
    return [event.draft_changed for event in events if kind(event) == "draft_changed"]


async def get_turn(service, turn_id, **fields):
    return await service.copilot.GetTurn(pb.GetTurnRequest(turn_id=turn_id, **fields))


async def test_each_edit_is_shown_and_the_draft_outlasts_a_cancel(either_service, model):
    no_change, refusal = set_wait(10), set_field("nowhere", "url", "x")
    model.play(set_wait(10), no_change, refusal, set_field("open", "url", "https://b.example/"), HANG)
    events = await read_until(open_turn(either_service), "text_delta")
    draft, turn_id = waiting(10).replace("reports.example", "b.example"), events[0].turn_id
    assert [edit.unified_diff for edit in edits(events)] == [
        unified_diff(WORKFLOW, text) for text in (waiting(10), draft)
    ]
    assert [[change.name for change in edit.changes] for edit in edits(events)] == [["pause"], ["open"]]
    assert (await get_turn(either_service, turn_id)).turn.draft_yaml == draft
    await either_service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=turn_id))
    assert (await get_turn(either_service, turn_id)).turn.draft_yaml == draft


async def test_the_diff_is_from_the_users_text_whoever_edits(service, model):
    model.play(set_wait(10), DONE, set_wait(20), DONE, set_wait(0), set_wait(-1), set_wait(-2))
    chat_id = (await send(service))[0].chat_id
    (on_a_proposal,) = edits(await send(service, chat_id=chat_id))
    assert on_a_proposal.unified_diff == unified_diff(WORKFLOW, waiting(20))
    assert on_a_proposal.changes[0].fields[0].before_json == "10"
    (undone,) = edits(await send(service, "/undo", chat_id=chat_id))
    assert (undone.unified_diff, undone.diff_omitted) == ("", False)
    pause = (await send(service, chat_id=chat_id))[-1]
    (corrected,) = edits(await resume(service, pause, "INTERVENE", workflow_yaml=waiting(7)))
    assert corrected.unified_diff == unified_diff(WORKFLOW, waiting(7))


async def test_past_64_kib_an_event_leaves_out_its_diff_and_says_so(service, model):
    long = [set_field("open", "url", "https://a.example/" + "x/" * size) for size in (10_000, 40_000)]
    model.play(*(step.model_copy(update={"chunk_chars": 50_000}) for step in long), set_wait(10), DONE)
    events = await send(service)
    found = [(bool(e.unified_diff), e.diff_omitted, len(e.changes), e.changes_omitted) for e in edits(events)]
    assert found == [(True, False, 1, False), (False, True, 0, True), (False, True, 1, False)]
    assert max(event.ByteSize() for event in events[:-1]) <= 64 << 10


async def test_a_past_turns_steps_are_as_they_were_live_and_outlive_its_events(either_service, model):
    service = either_service
    model.play(Step(text="A false start", fault="reset"), set_wait(10, "First the wait."), call("dry_run"), DONE)
    live = await send(service)
    answer = await get_turn(service, live[0].turn_id, include_steps=True)
    kept = answer.steps.events
    assert " ".join(map(kind, kept)) == (
        "started text_delta tool_call draft_changed tool_result tool_call tool_result text_delta completed"
    )
    assert shown(kept) == shown(live) and all(event in live for event in kept[2:7])
    assert kept[-1].completed.proposal.proposal_id == live[-1].completed.proposal.proposal_id
    assert not (await get_turn(service, live[0].turn_id)).HasField("steps")

    assert await service.database.write(expire_events, now_micros(), 10) == 1
    assert not await service.database.read(lambda tx: tx.all("SELECT 1 FROM events"))
    assert await get_turn(service, live[0].turn_id, include_steps=True) == answer
    await service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=live[0].chat_id))
    assert not await service.database.read(lambda tx: tx.all("SELECT 1 FROM turn_steps"))


def test_steps_that_are_too_large_lose_their_oldest_diffs():
    log = [TurnEvent(sequence=n, draft_changed=DraftChanged(unified_diff="x" * 60_000)) for n in range(1, 41)]
    fitted = merge_into_steps(log)
    assert [edit.diff_omitted for edit in edits(fitted.events)] == [True] * 16 + [False] * 24
    assert fitted.ByteSize() <= MAX_STEPS_BYTES and not fitted.truncated
