"""A turn that is stuck or has spent a budget pauses, asks the user, and loses nothing."""

import asyncio
from types import SimpleNamespace

import grpc
import pytest

from tests.support.calls import refused
from tests.support.turns import (
    DONE,
    WORKFLOW,
    history,
    kind,
    resume,
    send,
    set_field,
    set_wait,
    stored,
    told,
    waiting,
    watch,
)
from workflow_copilot.copilot import context
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1 import turn_pb2

STUCK = [set_wait(0), set_wait(-1), set_field("nope", "url", "x")]


@pytest.fixture
async def pause(either_service, model):
    model.play(*STUCK)
    return (await send(either_service))[-1]


async def test_many_refused_edits_in_one_reply_count_no_higher_than_the_maximum(service, model):
    model.play(Step(tools=set_field("nope", "url", "x").tools * 5))
    asked = (await send(service))[-1].user_action_required
    assert (asked.retry_count, asked.max_retries) == (3, 3)


async def test_failed_attempts_pause_with_the_draft_and_the_fault(either_service, model):
    model.play(set_wait(0, "Trying."), DONE, set_wait(-1))
    pause = (await send(either_service))[-1]
    asked = pause.user_action_required
    assert (asked.reason, asked.retry_count, asked.max_retries) == (turn_pb2.PAUSE_REASON_FAILED_ATTEMPTS, 3, 3)
    assert (asked.block_label, asked.draft_yaml) == ("pause", waiting(-1))
    assert "wait_sec" in asked.last_error and len(asked.diagnostics) == 1 and len(asked.actions) == 3
    turn = (await history(either_service, pause.chat_id)).latest_turn
    assert (turn.state, turn.last_sequence) == (turn_pb2.TURN_STATE_PAUSED, pause.sequence)
    assert turn.user_action_required == asked and [part.text for part in turn.text] == ["Trying.", "Done."]
    with refused("FAILED_PRECONDITION", "TURN_IN_PROGRESS"):
        await send(either_service, chat_id=pause.chat_id)


async def test_progress_resets_the_count(service, model):
    model.play(*STUCK[:2], set_wait(7), *STUCK[:2], set_wait(8), DONE)
    assert (await send(service))[-1].completed.proposal.workflow_yaml == waiting(8)


@pytest.mark.parametrize(
    ("setting", "reason"),
    [({"max_model_calls": 1}, "CALL"), ({"max_turn_tokens": 100}, "TOKEN"), ({"max_turn_seconds": 500}, "TIME")],
)
async def test_a_spent_budget_pauses_and_continue_renews_it(start, model, monkeypatch, setting, reason):
    service = await start(**setting)
    if reason == "TIME":  # Each model call takes 600 seconds, and nothing else takes any.
        monkeypatch.setattr(context, "time", SimpleNamespace(monotonic=lambda: 600 * len(model.requests)))
    model.play(set_wait(10), DONE)
    pause = (await send(service))[-1]
    assert pause.user_action_required.reason == turn_pb2.PauseReason.Value(f"PAUSE_REASON_{reason}_BUDGET")
    done = (await resume(service, pause, "CONTINUE"))[-1].completed
    assert done.proposal.workflow_yaml == waiting(10) and done.usage.model_calls == 2


async def test_continue_resets_the_count_on_another_replica(either_service, start, database_url, model, pause):
    await either_service.stop()
    other = await start(database_url)
    model.play(*STUCK[:2], set_wait(9), DONE)
    events = await resume(other, pause, "CONTINUE", expected_sequence=pause.sequence)
    assert events[-1].completed.proposal.workflow_yaml == waiting(9)
    replay = await watch(other, pause.turn_id)
    assert pause in replay and replay[-1] == events[-1]


async def test_guidance_and_a_draft_reach_the_model(either_service, model, pause):
    model.play(DONE)
    events = await resume(either_service, pause, "INTERVENE", message="Keep mine", workflow_yaml=waiting(42))
    assert "Keep mine" in told(model.requests[-1]) and "wait_sec: 42" in told(model.requests[-1])
    assert events[-1].completed.proposal.workflow_yaml == waiting(42)
    assert [m.content for m in (await history(either_service, pause.chat_id)).messages][:2] == [
        "Wait longer",
        "Keep mine",
    ]


async def test_a_valid_draft_alone_is_proposed_with_no_model_call(either_service, model, pause):
    events = await resume(either_service, pause, "INTERVENE", workflow_yaml=waiting(42))
    assert events[-1].completed.proposal.workflow_yaml == waiting(42) and len(model.requests) == len(STUCK)


async def test_an_invalid_draft_goes_to_the_model(either_service, model, pause):
    model.play(DONE, set_wait(3), DONE)
    events = await resume(either_service, pause, "INTERVENE", workflow_yaml=waiting(-7))
    assert events[-1].completed.proposal.workflow_yaml == waiting(3)


async def test_stop_leaves_the_workflow_as_it_was(either_service, pause):
    assert [kind(event) for event in await resume(either_service, pause, "STOP")] == ["cancelled"]
    chat = await history(either_service, pause.chat_id)
    assert (await stored(either_service, chat.chat.workflow_id)).yaml == WORKFLOW
    with refused("FAILED_PRECONDITION", "TURN_NOT_PAUSED"):
        await resume(either_service, pause, "CONTINUE")


async def test_cancelling_a_paused_turn_is_stop(either_service, pause):
    await either_service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=pause.turn_id))
    assert [kind(event) for event in await watch(either_service, pause.turn_id, pause.sequence)] == ["cancelled"]


async def test_of_two_answers_one_wins_and_a_late_one_never_lands(either_service, model, pause):
    model.play(*STUCK)
    answers = [resume(either_service, pause, "CONTINUE", expected_sequence=pause.sequence) for _ in range(4)]
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    (winner,) = [outcome for outcome in outcomes if isinstance(outcome, list)]
    assert [outcome.code() for outcome in outcomes if outcome is not winner] == [grpc.StatusCode.ABORTED] * 3
    assert kind(winner[-1]) == "user_action_required"
    with refused("ABORTED", "STALE_SEQUENCE"):
        await resume(either_service, pause, "STOP", expected_sequence=pause.sequence)


async def test_a_malformed_answer_leaves_the_pause_standing(either_service, pause):
    for action, fields in [("UNSPECIFIED", {}), ("INTERVENE", {"message": " "}), ("CONTINUE", {"message": "Try 5"})]:
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await resume(either_service, pause, action, **fields)
    assert (await history(either_service, pause.chat_id)).latest_turn.state == turn_pb2.TURN_STATE_PAUSED


async def test_a_replica_with_no_key_destroys_no_pause(start, model, monkeypatch):
    model.play(*STUCK * 2)
    service = await start()
    first, second = [(await send(service))[-1] for _ in range(2)]
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    keyless = await start()
    assert (await resume(keyless, first, "INTERVENE", workflow_yaml=waiting(42)))[-1].completed.HasField("proposal")
    assert (await resume(keyless, second, "CONTINUE"))[-1].error.retryable


async def test_the_users_own_draft_carries_no_earlier_repairs(service, model):
    model.play(set_field("open", "next_block_label", "paus"), *STUCK)
    pause = (await send(service))[-1]
    assert not (await resume(service, pause, "INTERVENE", workflow_yaml=waiting(42)))[-1].completed.proposal.repairs
