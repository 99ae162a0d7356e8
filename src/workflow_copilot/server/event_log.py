"""Streams of an organization's events.

One task on each replica polls for all of its streams, and keeps the newest events of each organization that is being
followed. Only a stream that has fallen behind those reads the log for itself.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.store import Database, Tx, event_log
from workflow_copilot.store.paging import LAST
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, StreamEventsRequest, StreamEventsResponse

POLL_SECONDS = 0.2
IDLE_POLL_SECONDS = 10
"""With no stream open, events are still numbered, so that a first stream finds few to number."""
PAGE = 200


@dataclass(eq=False)
class _Stream:
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    error: ServiceError | None = None

    def end(self, error: ServiceError) -> None:
        self.error = error
        self.wake.set()

    def require_open(self) -> None:
        if self.error:
            raise self.error.with_traceback(None)


@dataclass
class _Tail:
    """The end of one organization's log, and the streams that share it."""

    last_sequence: int
    newest: list[Event] = field(default_factory=list)
    streams: set[_Stream] = field(default_factory=set)

    def after(self, cursor: int) -> list[Event]:
        """Nothing, if the event after `cursor` is not held."""
        if self.newest and self.newest[0].sequence <= cursor + 1:
            return self.newest[cursor + 1 - self.newest[0].sequence :]
        return []


class EventStreams:
    def __init__(self, database: Database, revocations: RevocationWatch) -> None:
        self._database = database
        self._revocations = revocations
        self._tails: dict[str, _Tail] = {}
        self._closed: ServiceError | None = None

    async def stream(self, caller: Caller, request: StreamEventsRequest) -> AsyncIterator[StreamEventsResponse]:
        await self._number_committed(caller.org)
        cursors = await self._database.read(event_log.cursors, caller.org)
        cursor, end = _first_cursor(request, cursors), cursors[-1]
        with self._joined(caller, end) as (tail, stream):
            if cursor == end:
                yield StreamEventsResponse(cursor=cursor)
            while request.follow or cursor < end:
                stream.wake.clear()
                stream.require_open()
                if cursor >= max(end, tail.last_sequence):
                    await stream.wake.wait()
                    continue
                events = tail.after(cursor) or await self._database.read(_read_page, caller.org, cursor)
                cursor = events[-1].sequence
                yield StreamEventsResponse(events=events, cursor=cursor)

    def close(self, error: ServiceError) -> None:
        """End every stream with `error`, and those that start later too."""
        self._closed = error
        self._end_all(error)

    async def poll(self) -> None:
        """Pass the newly committed events to the open streams, if there are any."""
        if not self._tails:
            return
        try:
            await self.number_events()
            await self._advance_tails()
        except ServiceError as error:
            self._end_all(error)  # Another replica may still reach the database.
            raise

    async def number_events(self) -> None:
        """Give sequence numbers to the committed events that have none."""
        for organization in await self._database.glance(event_log.organizations_to_number):
            await self._database.write(event_log.number, organization)

    async def _number_committed(self, organization: str) -> None:
        """So that a stream has every event that was acknowledged before it began."""
        newest = LAST
        while newest := await self._database.glance(event_log.newest_unnumbered, organization, newest):
            if not await self._database.write(event_log.number, organization):
                await asyncio.sleep(POLL_SECONDS / 4)

    @contextlib.contextmanager
    def _joined(self, caller: Caller, last_sequence: int) -> Iterator[tuple[_Tail, _Stream]]:
        tail = self._tails.setdefault(caller.org, _Tail(last_sequence))
        stream = _Stream(error=self._closed)
        tail.streams.add(stream)
        try:
            yield tail, stream
        finally:
            tail.streams.remove(stream)
            if not tail.streams:
                del self._tails[caller.org]

    async def _advance_tails(self) -> None:
        tails = dict(self._tails)
        last_sequences = await self._database.glance(event_log.last_sequences, list(tails))
        if any(last > tails[organization].last_sequence for organization, last in last_sequences.items()):
            await self._revocations.check()  # First, so that a key gets no event from after its revocation.
        for organization, last in last_sequences.items():
            tail = tails[organization]
            if last > tail.last_sequence:
                cursor = max(tail.last_sequence, last - PAGE)
                events = await self._database.glance(event_log.after, organization, cursor, last - cursor)
                if len(events) < last - cursor or cursor > tail.last_sequence:  # They do not join on.
                    tail.newest = []
                tail.newest, tail.last_sequence = [*tail.newest, *events][-PAGE:], last
                for stream in tail.streams:
                    stream.wake.set()

    def _end_all(self, error: ServiceError) -> None:
        for tail in self._tails.values():
            for stream in tail.streams:
                stream.end(error)


def _first_cursor(request: StreamEventsRequest, cursors: range) -> int:
    if request.from_now:
        if request.cursor:
            raise invalid("from_now", "cannot go with a cursor")
        return cursors[-1]
    if request.cursor > cursors[-1]:
        raise invalid("cursor", f"is {request.cursor}, but the organization's latest event is {cursors[-1]}")
    if 0 < request.cursor < cursors[0]:
        raise _expired(request.cursor, cursors)
    return request.cursor or cursors[0]


async def _read_page(tx: Tx, organization: str, cursor: int) -> list[Event]:
    """The log is known to go on after `cursor`."""
    events = await event_log.after(tx, organization, cursor, PAGE)
    if not events or events[0].sequence != cursor + 1:
        raise _expired(cursor, await event_log.cursors(tx, organization))
    return events


def _expired(cursor: int, cursors: range) -> ServiceError:
    message = f"Events {cursor + 1} to {cursors[0]} have expired. Read the present state, and go on from {cursors[0]}"
    return ServiceError(ErrorReason.ERROR_REASON_CURSOR_EXPIRED, message, cursor=cursor, oldest_cursor=cursors[0])
