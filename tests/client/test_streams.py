"""The client's streams yield each event once, whatever happens to the connection."""

import asyncio

import grpc
import pytest

from tests.support.calls import collect, eventually, refused
from tests.support.relay import Relay
from tests.support.runs import answers_held
from tests.support.turns import DONE, HANG, WORKFLOW, history, kind, resume, set_wait, waiting, watch, whole
from workflow_copilot.client import CallError, Client
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import TURN_STATE_RUNNING, USER_ACTION_INTERVENE, USER_ACTION_STOP

ASK = pb.SendMessageRequest(message="Wait longer", workflow_yaml=WORKFLOW)
SLOW = Step(text="One word after another, for a while.", chunk_chars=4, interval=0.08)
OUTAGE = [Step(status=529)] * 4
STUCK = [set_wait(0), set_wait(-1), set_wait(-2)]


@pytest.fixture
async def relay(service):
    async with Relay(service.address) as relay:
        yield relay


@pytest.fixture
def drops():
    return []


@pytest.fixture
async def client(relay, drops):
    async with Client(relay.address, actor="ada", on_drop=drops.append) as client:
        yield client


async def until_text(events):
    seen = [await anext(events)]
    while kind(seen[-1]) != "text_delta":
        seen.append(await anext(events))
    return seen


async def test_drops_leave_no_gap_and_no_repeat(client, relay, service, model, drops):
    model.play(SLOW)
    stream = client.send(ASK)
    with answers_held():  # So the first cut is sure to come before the turn's end.
        events = [await anext(stream)]
        relay.cut()
    async for event in stream:
        events.append(event)
        if len(events) == 3:
            relay.cut()
    assert whole(events) == await watch(service, events[0].turn_id)
    assert drops and all(drop.transient for drop in drops) and len(model.requests) == 1


async def test_a_drain_moves_the_stream_to_another_replica(start, postgres_url, model, drops):
    first, second = await start(postgres_url), await start(postgres_url)
    model.play(HANG, DONE)
    async with Relay(first.address) as relay, Client(relay.address, on_drop=drops.append) as client:
        stream = client.send(ASK)
        events = await until_text(stream)
        relay.target = second.address
        await first.stop()
        events += await collect(stream)
    assert whole(events)[-1].completed.message == "Done." and drops[0].reason == "DRAINING"


async def test_a_lost_first_answer_starts_no_second_turn(client, relay, service, model, drops):
    model.play(DONE)
    relay.cues = [b"turn_"]
    events = whole(await collect(client.send(ASK)))
    (chat,) = (await service.copilot.ListChats(pb.ListChatsRequest())).chats
    assert [message.content for message in (await history(service, chat.chat_id)).messages] == ["Wait longer", "Done."]
    assert drops and events[0].chat_id == chat.chat_id and len(model.requests) == 1


async def test_each_send_is_a_new_turn_unless_the_caller_names_the_request(client, model):
    model.script = lambda _: DONE
    named = pb.SendMessageRequest(message="Hello", request_id="mine")
    turn_ids = [(await collect(client.send(request)))[0].turn_id for request in (ASK, ASK, named, named)]
    assert len(set(turn_ids)) == 3 and turn_ids[2] == turn_ids[3] and not ASK.request_id


@pytest.mark.parametrize("lost", [None, b"turn_"])
async def test_retry(client, relay, model, drops, lost):
    model.play(*OUTAGE, DONE)
    error = (await collect(client.send(ASK)))[-1]
    relay.cues = [lost] if lost else []
    assert whole(await collect(client.retry(error)), error.sequence)[-1].completed.message == "Done."
    assert bool(drops) == bool(lost)


@pytest.mark.parametrize("lost", [None, b"turn_"])
async def test_an_answer_lands_once_and_never_on_a_later_pause(client, relay, service, model, drops, lost):
    model.play(*STUCK, *STUCK[::-1])
    pause = (await collect(client.send(ASK)))[-1]
    relay.cues = [lost] if lost else []
    again = whole(await collect(client.resume(pause, USER_ACTION_INTERVENE, "Try 7")), pause.sequence)[-1]
    assert kind(again) == "user_action_required" and bool(drops) == bool(lost)
    assert [m.content for m in (await history(service, pause.chat_id)).messages] == ["Wait longer", "Try 7"]
    with refused("ABORTED", "STALE_SEQUENCE"):
        await collect(client.resume(pause, USER_ACTION_STOP))
    done = await collect(client.resume(again, USER_ACTION_INTERVENE, workflow_yaml=waiting(7)))
    assert done[-1].completed.proposal.workflow_yaml == waiting(7)


async def test_a_lost_race_is_reported_even_after_a_drop(client, relay, service, model, drops):
    model.play(*STUCK, *STUCK[::-1])
    pause = (await collect(client.send(ASK)))[-1]
    await resume(service, pause, "CONTINUE")
    relay.cues = [b"elsewhere"]
    with refused("ABORTED", "STALE_SEQUENCE"):
        await collect(client.resume(pause, USER_ACTION_INTERVENE, "Try 7"))
    assert drops


async def test_watch_starts_after_a_sequence(client, model):
    model.play(DONE)
    events = await collect(client.send(ASK))
    assert await collect(client.watch(events[0].turn_id, 2)) == events[2:]
    assert await collect(client.watch(events[0].turn_id, len(events))) == []


async def test_a_refusal_is_raised_at_once_with_its_facts(client, drops):
    with refused("NOT_FOUND", "TURN_NOT_FOUND") as refusal:
        await collect(client.watch("turn_nope"))
    assert refusal.metadata == {"turn_id": "turn_nope"} and not drops


async def test_a_full_replica_is_asked_again(start, model, drops):
    service = await start(max_running_turns=1)
    model.play(HANG, DONE)
    async with Client(service.address, on_drop=drops.append) as client:
        hanging = (await until_text(client.send(ASK)))[0]
        second = asyncio.create_task(collect(client.send(ASK)))
        await eventually(lambda: drops)
        await client.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=hanging.turn_id))
        assert kind((await second)[-1]) == "completed"
    assert (drops[0].reason, drops[0].retry_after) == ("OVERLOADED", 1)


@pytest.mark.slow
async def test_patience_ends_and_the_turn_goes_on(client, relay, service, model):
    model.play(HANG)
    stream = client.send(ASK)
    turn_id = (await until_text(stream))[0].turn_id
    client.patience, relay.down = 0.3, True
    relay.cut()
    with pytest.raises(CallError) as caught:
        await collect(stream)
    assert (caught.value.code, caught.value.reason) == (grpc.StatusCode.UNAVAILABLE, "")
    assert (await service.copilot.GetTurn(pb.GetTurnRequest(turn_id=turn_id))).turn.state == TURN_STATE_RUNNING


async def test_a_reader_that_leaves_frees_its_call(start, model):
    service = await start(max_open_calls=1)
    model.play(HANG)
    async with Client(service.address, actor="ada") as client:
        stream = client.send(ASK)
        await until_text(stream)
        with refused("UNAVAILABLE", "OVERLOADED"):
            await service.copilot.ListChats(pb.ListChatsRequest())
        await stream.aclose()
        assert (await client.copilot.ListChats(pb.ListChatsRequest())).chats
