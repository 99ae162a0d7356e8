"""Writes a running turn's events. Each event is stored before it is sent to any client.

Text arrives in tiny pieces, so events wait in their turn's `Journal` for a moment, and the replica's one
`JournalWriter` commits those of all turns together. A turn that saves its checkpoint, pauses or ends writes its own
waiting events in that transaction. A lock on the journal keeps the two kinds of write apart.

A turn's epoch is its fencing token. Every write first checks that the database still has this replica's epoch. A
cancel or a takeover raises the epoch, so a replica that has lost a turn can write nothing more to it.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from workflow_copilot.copilot.events import TurnSubscriptions
from workflow_copilot.store import Database, Tx, chats, turns
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.subscriptions import Batch
from workflow_copilot.v1.copilot_pb2 import Chat
from workflow_copilot.v1.turn_pb2 import TextDelta, TurnEvent

MERGE_SECONDS = 0.06
"""How long events wait so that they can share a commit."""

EventRows = list[tuple[str, TurnEvent]]
"""Events as the store takes them: each with its organization."""


class Fenced(Exception):
    """A write was refused because this replica no longer runs the turn: it was cancelled or taken over."""


def stamp(turn: TurnRow, events: Sequence[TurnEvent], after: int) -> EventRows:
    """Give events their turn's ids, the time, and the sequence numbers that follow `after`. Modifies them in place."""
    now = now_micros()
    for sequence, event in enumerate(events, after + 1):
        event.turn_id, event.chat_id, event.sequence = turn.id, turn.chat_id, sequence
        event.create_time.seconds, event.create_time.nanos = now // 1_000_000, now % 1_000_000 * 1000
    return [(turn.organization, event) for event in events]


class Journal:
    """Buffers a running turn's events until they are stored. The turn also commits its other writes through it."""

    def __init__(
        self, writer: "JournalWriter", turn: TurnRow, last_sequence: int, on_lost: Callable[[Exception], None]
    ) -> None:
        self.turn = turn
        self.on_lost = on_lost
        """A callback that gets the error if the JournalWriter cannot store this journal's events."""
        self.writing = asyncio.Lock()
        self.committing = False
        """Whether the turn itself holds `writing` or waits for it. The writer then skips this journal."""
        self.abandoned = False
        """Whether the turn's task is over, so that waiting events must not be stored any more."""
        self._writer = writer
        self._last_sequence = last_sequence
        self._waiting: list[TurnEvent] = []
        self._text: list[str] = []
        self._segment = 0

    def text(self, segment: int, text: str) -> None:
        """Add a piece of the reply's text. A segment's first piece is stored at once, and later ones are batched."""
        first = segment != self._segment
        if first:
            self._gather_text()
            self._segment = segment
        self._text.append(text)
        self._writer.schedule(self, at_once=first)

    def emit(self, event: TurnEvent) -> None:
        """Add an event, which is stored and sent within about MERGE_SECONDS."""
        self._gather_text()
        self._waiting.append(event)
        self._segment = 0
        self._writer.schedule(self, at_once=False)

    def _gather_text(self) -> None:
        if self._text:
            self._waiting.append(TurnEvent(text_delta=TextDelta(segment=self._segment, text="".join(self._text))))
            self._text.clear()

    def unwritten(self) -> EventRows:
        """Return the buffered events, numbered and ready to store. They stay in the buffer until `mark_written`."""
        self._gather_text()
        return stamp(self.turn, self._waiting, self._last_sequence)

    def mark_written(self, count: int) -> None:
        """Remove the oldest `count` events from the buffer, now that they are stored, and send them to subscribers."""
        self._writer.subscriptions.publish(self.turn.id, Batch(self._waiting[:count]))
        del self._waiting[:count]
        self._last_sequence += count

    async def commit(self, also: Callable[[Tx], Awaitable[None]], *, lock_chat: bool = False) -> None:
        """Store the waiting events, and whatever `also` writes, in one transaction. Raises Fenced.

        Give `lock_chat` if `also` changes the chat's row, whose lock must be taken before the turn's.
        """

        async def write(tx: Tx) -> None:
            if lock_chat:
                await chats.get(tx, self.turn.organization, self.turn.chat_id, lock=True)
            await self._write(tx, events)
            await also(tx)

        async with self._own_write() as events:
            await self._writer.database.write(write)
            self.mark_written(len(events))

    async def close(self, ending: Callable[[Tx, Chat, int], Awaitable[TurnEvent]]) -> TurnEvent:
        """Store the waiting events, and pause or end the turn, in one transaction. Raises Fenced.

        `ending` is given the locked chat and the last sequence number. It stores the closing event, and returns it.
        """

        async def write(tx: Tx) -> TurnEvent:
            row = await chats.get(tx, self.turn.organization, self.turn.chat_id, lock=True)
            await self._write(tx, events)
            return await ending(tx, row.chat, self._last_sequence + len(events))

        async with self._own_write() as events:
            closing = await self._writer.database.write(write)
            self.mark_written(len(events))
            self._writer.subscriptions.publish(self.turn.id, Batch([closing], ends_stream=True))
            return closing

    @contextlib.asynccontextmanager
    async def _own_write(self) -> AsyncIterator[EventRows]:
        self.committing = True
        try:
            async with self.writing:
                yield self.unwritten()
        finally:
            self.committing = False

    async def _write(self, tx: Tx, events: EventRows) -> None:
        if (await turns.get(tx, self.turn.organization, self.turn.id, lock=True)).epoch != self.turn.epoch:
            raise Fenced
        if events:
            await turns.add_events(tx, events)


class JournalWriter:
    """Stores the waiting events of all of a replica's turns, with one commit for many turns."""

    def __init__(self, database: Database, subscriptions: TurnSubscriptions) -> None:
        self.database = database
        self.subscriptions = subscriptions
        self.wake = asyncio.Event()
        """The signal that `write_due` has work to do."""
        self._due: set[Journal] = set()
        self._merging: set[Journal] = set()

    def schedule(self, journal: Journal, at_once: bool) -> None:
        """Have a journal's events stored: at once, or after MERGE_SECONDS together with those of others."""
        if at_once:
            self._due.add(journal)
            self.wake.set()
            return
        if not self._merging:
            asyncio.get_running_loop().call_later(MERGE_SECONDS, self._end_merging)
        self._merging.add(journal)

    def _end_merging(self) -> None:
        self._due |= self._merging
        self._merging.clear()
        self.wake.set()

    async def write_due(self) -> None:
        """Store the events of all the journals whose wait is over, in one commit."""
        due, self._due = self._due, set()
        with contextlib.ExitStack() as locks:
            batch = {}
            for journal in due:
                if journal.abandoned:
                    continue
                if journal.committing:
                    self.schedule(journal, at_once=False)
                elif events := _unwritten(journal):
                    await journal.writing.acquire()
                    locks.callback(journal.writing.release)
                    batch[journal] = events
            if batch:
                await self._commit(batch)

    async def _commit(self, batch: dict[Journal, EventRows]) -> None:
        async def write(tx: Tx) -> dict[str, int]:
            epochs = await turns.lock_available(tx, [journal.turn.id for journal in batch])
            ours = [events for journal, events in batch.items() if epochs.get(journal.turn.id) == journal.turn.epoch]
            await turns.add_events(tx, [event for events in ours for event in events])
            return epochs

        try:
            epochs = await self.database.write(write)
        except Exception as error:
            for journal in batch:
                journal.on_lost(error)
            return
        for journal, events in batch.items():
            epoch = epochs.get(journal.turn.id)
            if epoch == journal.turn.epoch:
                journal.mark_written(len(events))
            elif epoch is None:  # The turn is locked for now, or it was deleted, which the runner will notice.
                self.schedule(journal, at_once=False)
            else:
                journal.on_lost(Fenced())


def _unwritten(journal: Journal) -> EventRows:
    """Return a journal's buffered events. An error stops only that journal's turn, and not the whole batch."""
    try:
        return journal.unwritten()
    except Exception as error:
        journal.on_lost(error)
        return []
