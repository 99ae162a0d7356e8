"""Streams of a turn's events.

The log in the database is the truth. Events that this replica has just committed are also handed
straight to its own readers, to spare them a query; a reader that falls behind goes back to the log.
Readers that go back for the same events share one read.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from workflow_copilot.copilot import states
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.store import Database, Tx, turns
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import TurnEvent

MAX_HELD_EVENTS = 128
"""What one reader can hold in memory, however slow it is."""
KEPT_READS = 8

Log = tuple[list[TurnEvent], turns.State]


class _Reader:
    __slots__ = ("behind", "error", "events", "wake")

    def __init__(self, started: TurnEvent | None) -> None:
        self.events: deque[TurnEvent] = deque([started] if started else [])
        self.behind = started is None
        self.error: ServiceError | None = None
        self.wake = asyncio.Event()


@dataclass
class _Feed:
    """One turn's readers, and their latest reads of its log, each with the time at which it began."""

    readers: set[_Reader] = field(default_factory=set)
    reads: LRUCache[tuple[str, int], tuple[float, asyncio.Task[Log]]] = field(
        default_factory=lambda: LRUCache(KEPT_READS)
    )
    changed: float = 0
    """When the log may last have grown."""
    _turnstile: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def take_turn(self) -> None:
        """One reader sends in each pass of the event loop, so that a thousand hold up nothing else."""
        if len(self.readers) > 1:
            async with self._turnstile:
                await asyncio.sleep(0)


class Feeds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._feeds: dict[str, _Feed] = {}
        self._closed: ServiceError | None = None

    @property
    def followed(self) -> Iterable[str]:
        return self._feeds.keys()

    def publish(self, events: Sequence[TurnEvent]) -> None:
        """Hand on events of one turn, after their commit."""
        for reader in self._stir(events[0].turn_id) if events else ():
            if len(reader.events) + len(events) > MAX_HELD_EVENTS:
                reader.events.clear()
                reader.behind = True
            else:
                reader.events.extend(events)
            reader.wake.set()

    def hint(self, turn_id: str) -> None:
        """The turn's log may have grown."""
        for reader in self._stir(turn_id):
            reader.behind = True
            reader.wake.set()

    def interrupt(self, turn_id: str, error: ServiceError) -> None:
        for reader in self._stir(turn_id):
            reader.error = error
            reader.wake.set()

    def _stir(self, turn_id: str) -> Iterable[_Reader]:
        """Note that earlier reads of the turn's log are out of date, and return its readers."""
        if feed := self._feeds.get(turn_id):
            feed.changed = time.perf_counter()
            return feed.readers
        return ()

    def close(self, error: ServiceError) -> None:
        """End every stream with `error`, and those that start later too."""
        self._closed = error
        for turn_id in self._feeds:
            self.interrupt(turn_id, error)

    async def follow(
        self, organization: str, turn_id: str, after: int, started: TurnEvent | None = None
    ) -> AsyncIterator[TurnEvent]:
        """Yield the events after a sequence number, until the stream has caught up and the turn is at rest.

        Whoever has just stored a turn's first event passes it as `started`, since the log holds no more.
        """
        reader = _Reader(started)
        reader.error = self._closed
        feed, joined = self._feeds.setdefault(turn_id, _Feed()), time.perf_counter()
        feed.readers.add(reader)
        try:
            while True:
                reader.wake.clear()
                if reader.behind:
                    reader.behind = False
                    began, reading = self._shared_read(feed, organization, turn_id, after, joined)
                    is_current = began > max(joined, feed.changed)
                    events, state = await asyncio.shield(reading)
                    for event in events:
                        await feed.take_turn()
                        yield event
                    after += len(events)
                    if len(events) == MAX_HELD_EVENTS or not is_current:
                        reader.behind = True
                    elif state != "running":
                        return
                elif reader.events:
                    event = reader.events.popleft()
                    if event.sequence == after + 1:
                        await feed.take_turn()
                        yield event
                        after += 1
                        if states.is_closing(event):
                            return
                    elif event.sequence > after:  # Another replica wrote the ones between.
                        reader.behind = True
                elif reader.error:
                    raise reader.error.with_traceback(None)
                else:
                    await reader.wake.wait()
        finally:
            feed.readers.discard(reader)
            if not feed.readers:
                del self._feeds[turn_id]

    def _shared_read(
        self, feed: _Feed, organization: str, turn_id: str, after: int, joined: float
    ) -> tuple[float, asyncio.Task[Log]]:
        """An earlier read will do if it is current, or if it found events, since those never change."""
        if earlier := feed.reads.get((organization, after)):
            began, reading = earlier
            if began > max(joined, feed.changed) or _found_events(reading):
                return earlier
        reading = asyncio.create_task(self._database.read(_read_log, organization, turn_id, after))
        reading.add_done_callback(_found_events)  # This takes note of its error, in case all its readers have left.
        feed.reads[organization, after] = read = time.perf_counter(), reading
        return read


def _found_events(reading: asyncio.Task[Log]) -> bool:
    return reading.done() and not reading.cancelled() and not reading.exception() and bool(reading.result()[0])


async def _read_log(tx: Tx, organization: str, turn_id: str, after: int) -> Log:
    turn = await turns.get(tx, organization, turn_id)
    if turn.events_expired:
        message = f"The events of turn {turn_id!r} have expired; GetChatHistory still has its messages"
        raise ServiceError(ErrorReason.ERROR_REASON_EVENTS_EXPIRED, message, turn_id=turn_id)
    events = await turns.events_after(tx, turn_id, after, MAX_HELD_EVENTS)
    if not events and turn.state == "running" and after > (last := await turns.last_sequence(tx, turn)):
        raise invalid("after_sequence", f"is {after}, but the turn's latest event is {last}")
    return events, turn.state
