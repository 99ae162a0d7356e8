"""Streams an append-only log to its subscribers, each from its own cursor.

The service has two kinds of log: the events of a turn, and the events of an organization. In both, events are numbered
from 1 with no gap and never change, and a cursor is the number of the last event that a subscriber has received.

The log in the database is the truth, and a subscriber that may be behind reads it there. Two shortcuts spare queries.
Events that this replica has just committed are handed straight to its own subscribers. And subscribers that need the
same events share one read. Nothing here polls: the owner of a log calls `hint` when it may have grown elsewhere.
"""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from cachetools import LRUCache

from workflow_copilot.errors import ServiceError

MAX_BATCH_EVENTS = 128
"""The most events that one read returns, and the most that wait in memory for a slow subscriber."""
KEPT_READS = 8


class _Numbered(Protocol):
    sequence: int


EventT = TypeVar("EventT", bound=_Numbered)
MessageT = TypeVar("MessageT")


@dataclass(frozen=True, slots=True)
class Batch(Generic[EventT]):
    """Consecutive events of one log."""

    events: Sequence[EventT]
    ends_stream: bool = False
    """Whether the log has stopped growing, so that a stream ends once it has sent the log's last event."""


@dataclass(eq=False, slots=True)
class _Subscriber(Generic[EventT]):
    cursor: int
    behind: bool
    """Whether the database may hold events after the cursor that are not in `published`."""
    error: ServiceError | None
    published: deque[Batch[EventT]] = field(default_factory=deque)
    wake: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class _Log(Generic[EventT]):
    """The subscribers of one log, and the database reads that they share."""

    subscribers: set[_Subscriber[EventT]] = field(default_factory=set)
    reads: LRUCache[tuple[str, int], tuple[float, asyncio.Task[Batch[EventT]]]] = field(
        default_factory=lambda: LRUCache(KEPT_READS)
    )
    """The latest reads by organization and cursor, each with the time at which it began."""
    changed: float = 0
    """When the log may last have grown. A read that began earlier may have missed its end."""
    sending: asyncio.Lock = field(default_factory=asyncio.Lock)


class Subscriptions(ABC, Generic[EventT, MessageT]):
    """This replica's subscribers to the logs of one kind. A subclass says how such a log is read and sent."""

    def __init__(self) -> None:
        self._logs: dict[str, _Log[EventT]] = {}
        self._closed: ServiceError | None = None

    @abstractmethod
    async def _read(self, organization: str, log_id: str, cursor: int) -> Batch[EventT]:
        """Read up to MAX_BATCH_EVENTS events after the cursor. Raises ServiceError if the log is missing or expired."""

    @abstractmethod
    def _messages(self, events: Sequence[EventT]) -> Iterable[MessageT]:
        """Convert events to the response messages that a stream sends."""

    @property
    def followed(self) -> list[str]:
        """The ids of the logs that have a subscriber."""
        return list(self._logs)

    def publish(self, log_id: str, batch: Batch[EventT]) -> None:
        """Hand events that this replica has just committed to the log's subscribers."""
        if batch.events and (log := self._logs.get(log_id)):
            log.changed = time.perf_counter()
            for subscriber in log.subscribers:
                subscriber.published.append(batch)
                if sum(len(waiting.events) for waiting in subscriber.published) > MAX_BATCH_EVENTS:
                    subscriber.published.clear()
                    subscriber.behind = True
                subscriber.wake.set()

    def hint(self, log_id: str, last_sequence: float = math.inf) -> None:
        """Make the subscribers of a log that may have grown read it, except those already at `last_sequence`."""
        if log := self._logs.get(log_id):
            for subscriber in log.subscribers:
                if subscriber.cursor < last_sequence:
                    log.changed, subscriber.behind = time.perf_counter(), True
                    subscriber.wake.set()

    def interrupt(self, log_id: str, error: ServiceError) -> None:
        """End the open streams of one log with an error."""
        if log := self._logs.get(log_id):
            for subscriber in log.subscribers:
                subscriber.error = error
                subscriber.wake.set()

    def close(self, error: ServiceError) -> None:
        """End every stream with an error, including the streams that start later."""
        self._closed = error
        for log_id in self._logs:
            self.interrupt(log_id, error)

    async def follow(
        self, organization: str, log_id: str, cursor: int, rest_of_log: Sequence[EventT] | None = None
    ) -> AsyncGenerator[MessageT]:
        """Yield the events after the cursor as messages, and wait for more until a batch ends the stream.

        A caller that knows all the events after the cursor passes them as `rest_of_log`, which spares the first read.
        """
        subscriber = _Subscriber[EventT](cursor, behind=rest_of_log is None, error=self._closed)
        subscriber.published.append(Batch(rest_of_log or ()))
        log, joined = self._logs.setdefault(log_id, _Log()), time.perf_counter()
        log.subscribers.add(subscriber)
        try:
            while True:
                subscriber.wake.clear()
                if subscriber.behind:
                    batch = await self._catch_up(organization, log_id, subscriber, joined)
                elif subscriber.published:
                    batch = _take_published(subscriber)
                elif subscriber.error:
                    raise subscriber.error.with_traceback(None)
                else:
                    await subscriber.wake.wait()
                    continue
                subscriber.cursor += len(batch.events)
                for message in self._messages(batch.events) if batch.events else ():
                    if len(log.subscribers) > 1:  # One send in each pass of the event loop, so other work goes on.
                        async with log.sending:
                            await asyncio.sleep(0)
                    yield message
                if batch.ends_stream:
                    return
        finally:
            log.subscribers.discard(subscriber)
            if not log.subscribers:
                del self._logs[log_id]

    async def _catch_up(
        self, organization: str, log_id: str, subscriber: _Subscriber[EventT], joined: float
    ) -> Batch[EventT]:
        """Read a subscriber's next events from the database, and leave it marked as behind if more may follow.

        Another subscriber's read from the same cursor is reused if it began after the log last grew, or if it found
        events.
        """
        log, key = self._logs[log_id], (organization, subscriber.cursor)
        subscriber.behind, outdated_before = False, max(joined, log.changed)
        began, reading = log.reads.get(key, (0.0, None))
        if not (reading and (began > outdated_before or _found_events(reading))):
            reading = asyncio.create_task(self._read(organization, log_id, subscriber.cursor))
            reading.add_done_callback(_found_events)  # This retrieves its error, in case all subscribers have left.
            began = time.perf_counter()
            log.reads[key] = began, reading
        batch = await asyncio.shield(reading)
        is_full = len(batch.events) == MAX_BATCH_EVENTS
        if began > outdated_before and not is_full:
            return batch
        subscriber.behind = not (is_full and subscriber.error)  # A long catch-up must not hold up a shutdown.
        return Batch(batch.events)


def _take_published(subscriber: _Subscriber[EventT]) -> Batch[EventT]:
    """Pop a subscriber's oldest published batch, and return the events after its cursor.

    If events are missing before the batch, this returns none, and marks the subscriber to read from the database.
    """
    batch = subscriber.published.popleft()
    unsent = [event for event in batch.events if event.sequence > subscriber.cursor]
    if unsent and unsent[0].sequence > subscriber.cursor + 1:  # Another replica wrote the events between.
        subscriber.behind = True
        return Batch(())
    return Batch(unsent, batch.ends_stream and bool(unsent))


def _found_events(reading: asyncio.Task[Batch[EventT]]) -> bool:
    return reading.done() and not reading.cancelled() and not reading.exception() and bool(reading.result().events)
