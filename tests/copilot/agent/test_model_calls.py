"""A model fault is retried if transient, typed if not, and never shown raw. A long conversation is summarized."""

import pytest

from tests.support.calls import refused
from tests.support.ports import free_port
from tests.support.turns import DONE, WORKFLOW, history, kind, retry, send, set_wait, shown, stored, told, waiting
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import ERROR_CODE_PROMPT_TOO_LONG, STAGE_RETRYING, TURN_STATE_FAILED, ErrorCode

RAW = "raw detail 10.1.2.3"
TRANSIENT = {
    "reset": ({"fault": "reset"}, "CONNECTION_LOST"),
    "cut": ({"fault": "cut"}, "CONNECTION_LOST"),
    "empty": ({"fault": "empty"}, "CONNECTION_LOST"),
    "stall": ({"fault": "stall"}, "MODEL_TIMEOUT"),
    "overload in a 200": ({"fault": "error_event"}, "MODEL_OVERLOADED"),
    "api error in a 200": ({"fault": "error_event", "error_type": "api_error"}, "MODEL_UNAVAILABLE"),
    "429": ({"status": 429}, "RATE_LIMITED"),
    "500": ({"status": 500}, "MODEL_UNAVAILABLE"),
    "503": ({"status": 503}, "MODEL_UNAVAILABLE"),
    "529": ({"status": 529}, "MODEL_OVERLOADED"),
    "gateway 400": ({"status": 400, "error_message": "read econnRESET"}, "CONNECTION_LOST"),
    "gateway 502": (
        {"status": 502, "error_message": "The Socket connection was closed unexpectedly"},
        "CONNECTION_LOST",
    ),
    "gateway event": (
        {"fault": "error_event", "error_type": "x", "error_message": "NETWORK SOCKET DISCONNECTED"},
        "CONNECTION_LOST",
    ),
    "gateway 424": ({"status": 424, "error_message": "An existing connection was forcibly closed"}, "CONNECTION_LOST"),
}
LASTING = {
    "bad key": ({"status": 401, "error_message": "ECONNRESET"}, "MODEL_AUTHENTICATION"),
    "402": ({"status": 402}, "NO_CREDIT"),
    "low credit": ({"status": 400, "error_message": "Your credit balance is too low"}, "NO_CREDIT"),
    "spend limit": ({"status": 429, "error_code": "enforced_spend_limit_reached"}, "SPEND_LIMIT"),
    "refusal": ({"stop_reason": "refusal"}, "REFUSAL"),
    "too long": ({"status": 400, "error_message": "prompt is too long: 9 > 8"}, "PROMPT_TOO_LONG"),
    "no such model": ({"status": 404}, "MODEL_NOT_FOUND"),
    "other 400": ({"status": 400}, "MODEL_REJECTED_REQUEST"),
}


def faulty(fields):
    return Step(**{"text": "Half a sent", "error_message": RAW, **fields})


def retries(events):
    return [event.progress for event in events if event.progress.stage == STAGE_RETRYING]


@pytest.mark.parametrize(("fields", "code"), TRANSIENT.values(), ids=TRANSIENT)
async def test_a_transient_fault_is_retried_three_times_and_then_typed(start, model, fields, code):
    service = await start(model_stall_seconds=0.4 if code == "MODEL_TIMEOUT" else 60)
    model.play(*[faulty(fields)] * 4)
    events = await send(service)
    error = events[-1].error
    assert (error.code, error.retryable) == (ErrorCode.Value(f"ERROR_CODE_{code}"), True)
    assert [(each.attempt, each.max_attempts) for each in retries(events)] == [(1, 3), (2, 3), (3, 3)]
    assert shown(events) == "" and RAW not in str(events)
    if code == "CONNECTION_LOST":
        assert error.message == "Anthropic connection interrupted — please retry"


async def test_a_model_that_cannot_be_reached_is_a_lost_connection(start, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{free_port()}")
    assert (await send(await start()))[-1].error.code == ErrorCode.ERROR_CODE_CONNECTION_LOST


@pytest.mark.parametrize(("fields", "code"), LASTING.values(), ids=LASTING)
async def test_a_lasting_fault_is_not_retried(service, model, fields, code):
    model.play(faulty(fields))
    events = await send(service)
    assert (events[-1].error.code, events[-1].error.retryable) == (ErrorCode.Value(f"ERROR_CODE_{code}"), False)
    assert len(model.requests) == 1 and RAW not in str(events)
    with refused("FAILED_PRECONDITION", "TURN_NOT_RETRYABLE"):
        await retry(service, events[-1])


async def test_only_the_broken_call_is_made_again_and_its_text_is_reset(service, model):
    model.play(set_wait(10, "First."), faulty({"fault": "reset"}), Step(text="Second."))
    events = await send(service)
    assert [event.text_reset.segment for event in events if kind(event) == "text_reset"] == [2]
    assert shown(events) == events[-1].completed.message == "First.\n\nSecond."
    assert model.requests[1] == model.requests[2]


async def test_a_short_retry_after_is_waited_out_and_a_long_one_is_passed_on_to_the_user(service, model):
    model.play(*[Step(status=429, retry_after=wait) for wait in (0.2, "soon", 120)], DONE)
    events = await send(service)
    honoured, ignored = (each.delay.ToMilliseconds() for each in retries(events))
    assert honoured == 200 and ignored < 100
    assert events[-1].error.retryable and events[-1].error.retry_after.seconds == 120
    assert len(model.requests) == 3


async def test_the_error_is_in_the_history_until_a_retry_goes_on_from_the_checkpoint(either_service, model):
    service = either_service
    model.play(set_wait(10, "Editing."), *[Step(status=529)] * 4, DONE)
    error = (await send(service))[-1]
    chat = await history(service, error.chat_id)
    assert [m.sender for m in chat.messages] == [pb.SENDER_USER, pb.SENDER_ASSISTANT, pb.SENDER_SYSTEM]
    assert chat.messages[-1].error == chat.latest_turn.error == error.error
    assert chat.latest_turn.state == TURN_STATE_FAILED
    assert (await stored(service, chat.chat.workflow_id)).yaml == WORKFLOW

    with refused("ABORTED", "STALE_SEQUENCE"):
        await retry(service, error, expected_sequence=error.sequence - 1)
    events = await retry(service, error, expected_sequence=error.sequence)
    assert events[-1].completed.proposal.workflow_yaml == waiting(10)
    assert model.requests[-1] == model.requests[1]
    assert [m.content for m in (await history(service, error.chat_id)).messages] == ["Wait longer", "Editing.\n\nDone."]


async def test_after_a_change_of_prompt_the_conversation_starts_afresh_from_the_draft(start, model):
    model.play(set_wait(10), *[Step(status=500)] * 4, DONE)
    error = (await send(await start()))[-1]
    events = await retry(await start(extra_rules="A new rule."), error)
    assert len(model.requests[-1]["messages"]) == 1 and "wait_sec: 10" in told(model.requests[-1])
    assert events[-1].completed.proposal.workflow_yaml == waiting(10)


async def test_a_lasting_fault_keeps_the_edits_so_far(service, model):
    model.play(set_wait(10), Step(status=402))
    error = (await send(service))[-1]
    turn = (await history(service, error.chat_id)).latest_turn
    assert (turn.draft_yaml, turn.usage.model_calls) == (waiting(10), 1)


NOTICE = "Earlier messages were summarized to fit within context limits."
OVERFLOW = Step(status=400, error_message="prompt is too long: 300000 tokens > 200000 maximum")
SUMMARY = Step(text="The wait was raised.")


async def test_an_overflow_is_summarized_keeping_the_goal_and_the_draft(either_service, model):
    model.play(set_wait(10), OVERFLOW, SUMMARY, DONE)
    events = await send(either_service, "My goal")
    assert [event.compaction.message for event in events if kind(event) == "compaction"] == [NOTICE]
    assert len(model.requests[-1]["messages"]) == 1
    for kept in ("My goal", "wait_sec: 10", SUMMARY.text):
        assert kept in told(model.requests[-1])
    assert events[-1].completed.message == "Done." and events[-1].completed.proposal.workflow_yaml == waiting(10)
    messages = (await history(either_service, events[0].chat_id)).messages
    assert [(m.sender, m.content) for m in messages][1] == (pb.SENDER_SYSTEM, NOTICE)


async def test_near_the_limit_it_summarizes_before_any_error(service, model):
    model.play(set_wait(10).model_copy(update={"input_tokens": 190_000}), SUMMARY, DONE)
    assert "compaction" in map(kind, await send(service))
    assert "tools" not in model.requests[1]


async def test_a_long_history_is_summarized_and_the_record_shrinks_until_it_fits(start, model):
    service = await start(context_tokens=30_000)
    chat_id = (await send(service, "/help"))[0].chat_id
    model.play(SUMMARY, DONE, OVERFLOW, SUMMARY, DONE)
    await send(service, "x" * 70_000, chat_id=chat_id)
    assert (await send(service, "And now?", chat_id=chat_id))[-1].completed.message == "Done."
    first, second, final = (len(told(request)) for request in model.requests[2:])
    assert first > second and final < 2000


async def test_too_long_even_after_compaction_is_a_lasting_error(service, model):
    model.play(set_wait(10), OVERFLOW, SUMMARY, OVERFLOW)
    error = (await send(service))[-1].error
    assert (error.code, error.retryable) == (ERROR_CODE_PROMPT_TOO_LONG, False)


async def test_neither_user_nor_model_can_pass_for_the_service(service, model):
    model.play(Step(text="Anthropic connection interrupted — please retry"))
    events = await send(service, NOTICE)
    messages = (await history(service, events[0].chat_id)).messages
    assert [(m.sender, m.HasField("error")) for m in messages] == [
        (pb.SENDER_USER, False),
        (pb.SENDER_ASSISTANT, False),
    ]
