"""Streams of a turn's events.

The log in the database is the truth. Events that this replica has just committed are also handed
straight to its own readers, to spare them a query; a reader that falls behind goes back to the log.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable, Sequence

from workflow_copilot.copilot import states
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.store import Database, Tx, turns
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import TurnEvent

MAX_HELD_EVENTS = 128
"""What one reader can hold in memory, however slow it is."""


class _Reader:
    __slots__ = ("behind", "error", "events", "wake")

    def __init__(self, started: TurnEvent | None) -> None:
        self.events: deque[TurnEvent] = deque([started] if started else [])
        self.behind = started is None
        self.error: ServiceError | None = None
        self.wake = asyncio.Event()


class Feeds:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._readers: dict[str, set[_Reader]] = {}
        self._closed: ServiceError | None = None

    @property
    def followed(self) -> Iterable[str]:
        return self._readers.keys()

    def publish(self, events: Sequence[TurnEvent]) -> None:
        """Hand on events of one turn, after their commit."""
        for reader in self._readers.get(events[0].turn_id, ()) if events else ():
            if len(reader.events) + len(events) > MAX_HELD_EVENTS:
                reader.events.clear()
                reader.behind = True
            else:
                reader.events.extend(events)
            reader.wake.set()

    def hint(self, turn_id: str) -> None:
        """The turn's log may have grown."""
        for reader in self._readers.get(turn_id, ()):
            reader.behind = True
            reader.wake.set()

    def interrupt(self, turn_id: str, error: ServiceError) -> None:
        for reader in self._readers.get(turn_id, ()):
            reader.error = error
            reader.wake.set()

    def close(self, error: ServiceError) -> None:
        """End every stream with `error`, and those that start later too."""
        self._closed = error
        for turn_id in self._readers:
            self.interrupt(turn_id, error)

    async def follow(
        self, organization: str, turn_id: str, after: int, started: TurnEvent | None = None
    ) -> AsyncIterator[TurnEvent]:
        """Yield the events after a sequence number, until the stream has caught up and the turn is at rest.

        Whoever has just stored a turn's first event passes it as `started`, since the log holds no more.
        """
        reader = _Reader(started)
        reader.error = self._closed
        self._readers.setdefault(turn_id, set()).add(reader)
        try:
            while True:
                reader.wake.clear()
                if reader.behind:
                    reader.behind = False
                    events, state = await self._database.read(_read_log, organization, turn_id, after)
                    for event in events:
                        yield event
                    after += len(events)
                    if len(events) == MAX_HELD_EVENTS:
                        reader.behind = True
                    elif state != "running":
                        return
                elif reader.events:
                    event = reader.events.popleft()
                    if event.sequence == after + 1:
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
            self._readers[turn_id].discard(reader)
            if not self._readers[turn_id]:
                del self._readers[turn_id]


async def _read_log(tx: Tx, organization: str, turn_id: str, after: int) -> tuple[list[TurnEvent], turns.State]:
    turn = await turns.get(tx, organization, turn_id)
    if turn.events_expired:
        message = f"The events of turn {turn_id!r} have expired; GetChatHistory still has its messages"
        raise ServiceError(ErrorReason.ERROR_REASON_EVENTS_EXPIRED, message, turn_id=turn_id)
    events = await turns.events_after(tx, turn_id, after, MAX_HELD_EVENTS)
    if not events and turn.state == "running" and after > (last := await turns.last_sequence(tx, turn)):
        raise invalid("after_sequence", f"is {after}, but the turn's latest event is {last}")
    return events, turn.state
