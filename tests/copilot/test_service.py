"""A turn outlives its client, and any replica can replay or cancel it."""

import asyncio

import grpc
import pytest

from tests.support.calls import collect, eventually, refused
from tests.support.turns import (
    DONE,
    HANG,
    WORKFLOW,
    history,
    hold_model_calls,
    kind,
    open_turn,
    read_until,
    send,
    set_wait,
    shown,
    watch,
    whole,
)
from workflow_copilot import subscriptions
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1 import turn_pb2

SLOW = Step(text="one two three four five six seven eight", chunk_chars=2, interval=0.02)


@pytest.fixture
async def pair(start, database_url):
    return await start(database_url), await start(database_url)


async def cancel(service, turn_id):
    return (await service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=turn_id))).state


async def test_a_turn_goes_on_when_its_client_leaves(pair, model):
    model.play(SLOW)
    stream = open_turn(pair[0])
    seen = await read_until(stream, "text_delta")
    stream.cancel()
    events = whole(seen + await watch(pair[1], seen[0].turn_id, seen[-1].sequence))
    assert shown(events) == SLOW.text
    for after in range(len(events) + 2):
        assert await watch(pair[0], seen[0].turn_id, after) == events[after:]


async def test_a_deadline_ends_the_call_but_not_the_turn(service, model, monkeypatch):
    released = hold_model_calls(monkeypatch)
    model.play(SLOW)
    request = pb.SendMessageRequest(message="Hello", request_id="r1")
    with refused("DEADLINE_EXCEEDED", ""):
        await collect(service.copilot.SendMessage(request, timeout=0.5))
    released.set()
    assert shown(await collect(service.copilot.SendMessage(request))) == SLOW.text and len(model.requests) == 1


async def test_a_snapshot_and_its_cursor_redraw_a_running_turn(either_service, model, monkeypatch):
    released = hold_model_calls(monkeypatch)
    model.play(SLOW)
    first = (await read_until(open_turn(either_service), "text_delta"))[0]
    turn = (await either_service.copilot.GetTurn(pb.GetTurnRequest(turn_id=first.turn_id))).turn
    assert turn.state == turn_pb2.TURN_STATE_RUNNING
    released.set()
    assert turn.text[0].text + shown(await watch(either_service, first.turn_id, turn.last_sequence)) == SLOW.text


async def test_the_first_delta_goes_alone_and_later_ones_are_merged(service, model):
    model.play(Step(text="x" * 100, chunk_chars=1, interval=0.002))
    deltas = [event for event in await send(service) if kind(event) == "text_delta"]
    assert 2 <= len(deltas) < 50


async def test_a_repeated_request_id_attaches_to_the_first_turn(pair, model):
    model.play(SLOW)
    first, *others = await asyncio.gather(*(send(replica, request_id="r1") for replica in pair * 2))
    assert others == [first] * 3 and len(model.requests) == 1
    assert len((await pair[0].copilot.ListChats(pb.ListChatsRequest())).chats) == 1
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED") as refusal:
        await send(pair[0], "Something else", request_id="r1")
    messages = (await history(pair[0], refusal.metadata["chat_id"])).messages
    assert [message.request_id for message in messages] == ["r1", ""]


async def test_of_two_messages_at_once_one_starts_a_turn(pair, model):
    chat_id = (await send(pair[0], "/help"))[0].chat_id
    model.play(HANG)
    reads = [open_turn(replica, chat_id=chat_id).read() for replica in pair * 2]
    outcomes = await asyncio.gather(*reads, return_exceptions=True)
    codes = [outcome.code() for outcome in outcomes if isinstance(outcome, Exception)]
    assert codes == [grpc.StatusCode.FAILED_PRECONDITION] * 3


@pytest.mark.parametrize("canceller", [0, 1], ids=["same replica", "other replica"])
async def test_cancel_stops_the_model_keeps_the_text_and_leaves_the_chat_usable(pair, model, canceller):
    model.play(HANG, DONE)
    stream = open_turn(pair[0])
    seen = await read_until(stream, "text_delta")
    for _ in range(2):
        assert await cancel(pair[canceller], seen[0].turn_id) == turn_pb2.TURN_STATE_CANCELLED
    events = whole(seen + await read_until(stream, "cancelled"))
    await eventually(lambda: model.open_calls == 0)
    assert (await history(pair[1], seen[0].chat_id)).messages[-1].content == shown(events) != ""

    done = (await send(pair[1], chat_id=seen[0].chat_id))[-1]
    assert await cancel(pair[0], done.turn_id) == turn_pb2.TURN_STATE_COMPLETED


async def test_deleting_a_chat_stops_its_turn(either_service, model):
    model.play(HANG)
    stream = open_turn(either_service)
    first = (await read_until(stream, "text_delta"))[0]
    await either_service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=first.chat_id))
    with refused("NOT_FOUND", "TURN_NOT_FOUND"):
        await read_until(stream, "completed")
    await eventually(lambda: model.open_calls == 0)


async def test_a_cursor_beyond_a_running_turn_is_refused(service, model):
    model.play(HANG)
    first = (await read_until(open_turn(service), "text_delta"))[0]
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await watch(service, first.turn_id, 999)


async def test_a_reader_that_reads_nothing_holds_up_nobody_and_little_memory(start, model, monkeypatch):
    monkeypatch.setattr(subscriptions, "MAX_BATCH_EVENTS", 4)
    monkeypatch.setattr("workflow_copilot.copilot.events.MAX_BATCH_EVENTS", 4)
    held, publish = [], subscriptions.Subscriptions.publish

    def counting(self, log_id, batch):
        publish(self, log_id, batch)
        for subscriber in (each for log in self._logs.values() for each in log.subscribers):
            held.append(sum(len(waiting.events) for waiting in subscriber.published))

    monkeypatch.setattr(subscriptions.Subscriptions, "publish", counting)
    service = await start(max_turn_tokens=10**8, context_tokens=10**8)
    wordy = set_wait(10, "y" * 100_000).model_copy(update={"chunk_chars": 50_000})
    model.play(*[wordy] * 8, DONE)
    async with grpc.aio.insecure_channel(service.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stream = type(service.copilot)(channel).SendMessage(pb.SendMessageRequest(message="Go", workflow_yaml=WORKFLOW))
        first = await stream.read()
        events = whole(await watch(service, first.turn_id))
        assert [first, *await read_until(stream, "completed")] == events
    assert max(held) <= 4


async def test_an_ended_turns_log_expires_whole_and_the_history_stays(start, database_url):
    service = await start(database_url, event_retention_hours=0.3 / 3600)
    first = (await send(service, "/help"))[0]

    async def has_expired():
        return not await service.database.read(lambda tx: tx.all("SELECT 1 FROM events"))

    await eventually(has_expired)
    with refused("OUT_OF_RANGE", "EVENTS_EXPIRED"):
        await watch(service, first.turn_id)
    assert len((await history(service, first.chat_id)).messages) == 2


async def test_a_turn_is_not_stopped_for_the_epoch_that_its_own_end_raised(start, model, monkeypatch):
    service, outcomes = await start(lease_seconds=1), []
    write = service.database.write

    async def slow_to_return(query, *arguments):
        result = await write(query, *arguments)
        if isinstance(result, turn_pb2.TurnEvent):  # The closing event.
            await asyncio.sleep(0.6)
            outcomes.append("returned")
        return result

    monkeypatch.setattr(service.database, "write", slow_to_return)
    model.play(DONE)
    await send(service)
    assert outcomes == ["returned"]
