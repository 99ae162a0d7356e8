"""Following a log from a cursor, in the orders of events that are hard to bring about through the service."""

import asyncio

import pytest

from workflow_copilot.errors import ServiceError, not_found
from workflow_copilot.subscriptions import MAX_BATCH_EVENTS, Batch, Subscriptions
from workflow_copilot.v1.turn_pb2 import TurnEvent


class OneLog(Subscriptions):
    """A log of the organization "ours" that is `length` events long. Its streams send sequence numbers."""

    def __init__(self, length, ended=False):
        super().__init__()
        self.length, self.ended, self.reads = length, ended, 0

    async def _read(self, organization, log_id, cursor):
        self.reads += 1
        if organization != "ours":
            raise not_found("turn", log_id)
        return Batch(events(cursor + 1, self.length)[:MAX_BATCH_EVENTS], self.ended)

    def _messages(self, events):
        return [event.sequence for event in events]


def events(first, last):
    return [TurnEvent(sequence=sequence) for sequence in range(first, last + 1)]


async def test_a_gap_before_published_events_is_read_and_nothing_comes_twice():
    log = OneLog(1)
    stream = log.follow("ours", "log", 0)
    assert await anext(stream) == 1
    log.length = 4
    log.publish("log", Batch(events(3, 4)))
    log.publish("log", Batch(events(4, 5), ends_stream=True))
    assert [sequence async for sequence in stream] == [2, 3, 4, 5]
    assert (log.reads, log.followed) == (2, [])


async def test_a_shared_read_serves_no_other_organization():
    log = OneLog(2)
    ours = log.follow("ours", "log", 0)
    assert await anext(ours) == 1
    with pytest.raises(ServiceError):
        await anext(log.follow("theirs", "log", 0))
    await ours.aclose()


async def test_a_shared_read_from_before_a_log_went_on_does_not_end_a_later_stream():
    log = OneLog(2, ended=True)
    slow = log.follow("ours", "log", 0)
    assert await anext(slow) == 1
    log.length = 3
    assert [sequence async for sequence in log.follow("ours", "log", 0)] == [1, 2, 3]
    assert log.reads == 2
    await slow.aclose()


async def test_a_hint_costs_no_read_for_a_subscriber_that_is_up_to_date():
    log = OneLog(1)
    stream = log.follow("ours", "log", 0, rest_of_log=events(1, 1))
    assert await anext(stream) == 1
    log.hint("log", last_sequence=1)
    log.publish("log", Batch(events(2, 2), ends_stream=True))
    assert ([sequence async for sequence in stream], log.reads) == ([2], 0)


async def test_a_shutdown_does_not_wait_for_a_long_catch_up():
    log = OneLog(10 * MAX_BATCH_EVENTS)
    stream, sent = log.follow("ours", "log", 0), []
    log.close(not_found("turn", "log"))
    with pytest.raises(ServiceError):
        while True:
            sent.append(await asyncio.wait_for(anext(stream), 30))
    assert sent == list(range(1, MAX_BATCH_EVENTS + 1))
