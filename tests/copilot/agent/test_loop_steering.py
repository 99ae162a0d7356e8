"""A message that is sent into a running turn is stored at once, and read once at the turn's next step."""

import asyncio
import json

import pytest

from tests.support.calls import collect, eventually, refused
from tests.support.turns import (
    DONE,
    HANG,
    call,
    history,
    hold_model_calls,
    kind,
    open_turn,
    resume,
    retry,
    send,
    set_wait,
    told,
    waiting,
)
from workflow_copilot.copilot.agent import loop
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb

TEXT = "Make it 20 instead"


async def steer(service, turn_id, message=TEXT, **fields):
    return (await service.copilot.SteerTurn(pb.SteerTurnRequest(turn_id=turn_id, message=message, **fields))).message


@pytest.fixture
def released(monkeypatch):
    return hold_model_calls(monkeypatch)


async def thinking_turn(service, model):
    """Start a turn, and return its stream and its first event once the model has been asked."""
    asked = len(model.requests)
    stream = open_turn(service)
    started = await stream.read()
    await eventually(lambda: len(model.requests) > asked)
    return stream, started


async def rest_of(stream):
    events = []
    while event := await stream.read():
        events.append(event)
    return events


async def states(service, chat_id):
    messages = (await history(service, chat_id)).messages
    return [pb.SteeringState.Name(m.steering).removeprefix("STEERING_STATE_") for m in messages if m.steering]


async def test_a_message_is_stored_at_once_and_read_at_the_next_step_on_any_replica(
    start, postgres_url, model, released
):
    running, other = await start(postgres_url), await start(postgres_url)
    model.play(set_wait(10), set_wait(20), DONE)
    stream, started = await thinking_turn(running, model)
    message = await steer(other, started.turn_id, request_id="once")
    assert await steer(running, started.turn_id, request_id="once") == message
    assert await states(other, started.chat_id) == ["WAITING"]
    with refused("FAILED_PRECONDITION", "TURN_IN_PROGRESS"):
        await collect(open_turn(other, chat_id=started.chat_id))

    released.set()
    events = await rest_of(stream)
    assert [(e.steered.message_id, e.steered.message) for e in events if e.HasField("steered")] == [
        (message.message_id, TEXT)
    ]
    assert TEXT in told(model.requests[1]) and json.dumps(model.requests[-1]).count(TEXT) == 1
    assert events[-1].completed.proposal.workflow_yaml == waiting(20)
    assert await states(other, started.chat_id) == ["TAKEN_IN"]

    assert (await steer(other, started.turn_id, request_id="once")).message_id == message.message_id
    assert message.request_id == "once"
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED"):
        await steer(other, started.turn_id, "Other words", request_id="once")
    with refused("FAILED_PRECONDITION", "TURN_ENDED"):
        await steer(other, started.turn_id)


@pytest.mark.parametrize("last", [DONE, call("ask_user", question="How long?")])
async def test_a_turn_that_was_about_to_end_goes_on(service, model, released, last):
    model.play(last, set_wait(20), DONE)
    stream, started = await thinking_turn(service, model)
    await steer(service, started.turn_id)
    released.set()
    done = (await rest_of(stream))[-1].completed
    assert done.proposal.workflow_yaml == waiting(20) and "How long?" not in done.message


async def test_a_message_that_comes_after_the_last_check_still_keeps_the_turn_going(either_service, model, monkeypatch):
    looks, look = [], loop._waiting_messages

    async def overtaken(turn):
        found = await look(turn)
        looks.append(found)
        if len(looks) == 2:  # The one before the turn is completed.
            await steer(either_service, turn.row.id)
        return found

    monkeypatch.setattr(loop, "_waiting_messages", overtaken)
    model.play(DONE, set_wait(20), DONE)
    assert (await send(either_service))[-1].completed.proposal.workflow_yaml == waiting(20)


async def test_after_a_cancel_the_next_turn_with_a_model_gets_it_however_late(service, model):
    model.play(HANG, DONE, DONE)
    _, started = await thinking_turn(service, model)
    await steer(service, started.turn_id)
    await service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=started.turn_id))
    for _ in range(6):
        await send(service, "/help", chat_id=started.chat_id)
    assert await states(service, started.chat_id) == ["WAITING"]
    assert "steered" in map(kind, await send(service, chat_id=started.chat_id))
    assert f'"text": "{TEXT}", "unanswered": true' in told(model.requests[1])
    assert "steered" not in map(kind, await send(service, chat_id=started.chat_id))


async def test_a_message_waits_through_an_error_and_a_pause_and_outlasts_a_summary(start, model, released):
    service = await start(max_model_calls=1)
    overflow = Step(status=400, error_message="prompt is too long")
    model.play(*[Step(status=529)] * 4, set_wait(10), overflow, Step(text="Summary."), DONE)
    stream, started = await thinking_turn(service, model)
    await steer(service, started.turn_id)
    released.set()
    pause = (await retry(service, (await rest_of(stream))[-1]))[-1]
    assert TEXT in told(model.requests[4])
    await steer(service, started.turn_id, "Use ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8")
    await resume(service, pause, "CONTINUE")
    assert TEXT in told(model.requests[-1]) and "Use __MASKED_" in told(model.requests[-1])


async def test_at_most_twenty_messages_can_wait(service, model):
    model.play(HANG)
    _, started = await thinking_turn(service, model)
    await asyncio.gather(*(steer(service, started.turn_id) for _ in range(20)))
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED"):
        await steer(service, started.turn_id)
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await steer(service, started.turn_id, " ")
