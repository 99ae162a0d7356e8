"""Streams an organization's event log to clients.

An event gets its sequence number only after its transaction has committed. So one poll on each replica numbers the new
events, and then wakes the streams of the organizations whose logs have grown.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.revocation import RevocationWatch
from workflow_copilot.store import Database, Tx, event_log
from workflow_copilot.store.paging import LAST
from workflow_copilot.subscriptions import MAX_BATCH_EVENTS, Batch, Subscriptions
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, StreamEventsRequest, StreamEventsResponse

POLL_SECONDS = 0.2
IDLE_POLL_SECONDS = 10
"""With no stream open, events are still numbered this often, so that a first stream finds few to number."""


class EventService(Subscriptions[Event, StreamEventsResponse]):
    """Serves EventService, and keeps the open streams of each organization's event log."""

    def __init__(self, database: Database, revocations: RevocationWatch) -> None:
        super().__init__()
        self._database = database
        self._revocations = revocations

    async def StreamEvents(self, request: StreamEventsRequest, caller: Caller) -> AsyncIterator[StreamEventsResponse]:
        await self._number_committed(caller.org)
        cursors = await self._database.read(event_log.valid_cursors, caller.org)
        cursor, end = _first_cursor(request, cursors), cursors[-1]
        if cursor == end:
            yield StreamEventsResponse(cursor=cursor)
            if not request.follow:
                return
        responses = self.follow(caller.org, caller.org, cursor, rest_of_log=() if cursor == end else None)
        async with contextlib.aclosing(responses):
            async for response in responses:
                yield response
                if response.cursor >= end and not request.follow:
                    return

    async def poll(self) -> None:
        """Pass the newly committed events to the open streams, if there are any."""
        if not self.followed:
            return
        try:
            await self.number_events()
            for organization, last in (
                await self._database.read_committed(event_log.last_sequences, self.followed)
            ).items():
                self.hint(organization, last)
        except ServiceError as error:
            for organization in self.followed:  # Another replica may still reach the database.
                self.interrupt(organization, error)
            raise

    async def number_events(self) -> None:
        """Give sequence numbers to the committed events that have none."""
        for organization in await self._database.read_committed(event_log.organizations_to_number):
            await self._database.write(event_log.assign_sequences, organization)

    async def _number_committed(self, organization: str) -> None:
        """Number an organization's committed events now, so that a new stream includes all that came before it."""
        newest = LAST
        while newest := await self._database.read_committed(event_log.newest_unnumbered, organization, newest):
            if not await self._database.write(event_log.assign_sequences, organization):
                await asyncio.sleep(POLL_SECONDS / 4)

    async def _read(self, organization: str, log_id: str, cursor: int) -> Batch[Event]:
        events = await self._database.read(_read_after, organization, cursor)
        await self._revocations.check()  # A key must get no event from after its revocation.
        return Batch(events)

    def _messages(self, events: Sequence[Event]) -> Iterable[StreamEventsResponse]:
        return [StreamEventsResponse(events=events, cursor=events[-1].sequence)]


def _first_cursor(request: StreamEventsRequest, cursors: range) -> int:
    """Return the cursor at which a stream starts. `cursors` runs from the oldest that has not expired to the newest."""
    if request.from_now:
        if request.cursor:
            raise invalid("from_now", "cannot go with a cursor")
        return cursors[-1]
    if request.cursor > cursors[-1]:
        raise invalid("cursor", f"is {request.cursor}, but the organization's latest event is {cursors[-1]}")
    if 0 < request.cursor < cursors[0]:
        raise _expired(request.cursor, cursors)
    return request.cursor or cursors[0]


async def _read_after(tx: Tx, organization: str, cursor: int) -> list[Event]:
    """Return the next events after the cursor. Raises ServiceError if the first of them has expired."""
    events = await event_log.list_after(tx, organization, cursor, MAX_BATCH_EVENTS)
    if not events or events[0].sequence != cursor + 1:
        cursors = await event_log.valid_cursors(tx, organization)
        if cursor < cursors[0]:
            raise _expired(cursor, cursors)
    return events


def _expired(cursor: int, cursors: range) -> ServiceError:
    message = f"Events {cursor + 1} to {cursors[0]} have expired. Read the present state, and go on from {cursors[0]}"
    return ServiceError(ErrorReason.ERROR_REASON_CURSOR_EXPIRED, message, cursor=cursor, oldest_cursor=cursors[0])
