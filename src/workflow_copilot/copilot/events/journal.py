"""How a running turn writes. Each event is stored before it is sent, and each write checks the epoch.

Text arrives in tiny pieces, so events wait in their turn's `Journal` for a moment, and one `Scribe`
commits those of all turns together.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Self

from workflow_copilot.copilot.events.subscriptions import Feeds
from workflow_copilot.store import Database, Tx, chats, turns
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.turns import TurnRow
from workflow_copilot.v1.turn_pb2 import TextDelta, TurnEvent

MERGE_SECONDS = 0.06


class Fenced(Exception):
    """The turn is no longer this runner's: it was cancelled or taken over."""


def stamp(turn: TurnRow, events: Sequence[TurnEvent], after: int) -> list[tuple[str, TurnEvent]]:
    """Make `events` the next ones of the turn's log, in the form that the store takes."""
    now = now_micros()
    for sequence, event in enumerate(events, after + 1):
        event.turn_id, event.chat_id, event.sequence = turn.id, turn.chat_id, sequence
        event.create_time.seconds, event.create_time.nanos = now // 1_000_000, now % 1_000_000 * 1000
    return [(turn.organization, event) for event in events]


class Journal:
    def __init__(self, scribe: "Scribe", turn: TurnRow, last_sequence: int, on_lost: Callable[[Exception], None]):
        self.turn = turn
        self.on_lost = on_lost
        """Called when a write in the background fails."""
        self.writing = asyncio.Lock()
        self.committing = False
        """The turn holds `writing` or is waiting for it, so the scribe keeps away."""
        self.ended = False
        self._scribe = scribe
        self._last_sequence = last_sequence
        self._waiting: list[TurnEvent] = []
        self._text: list[str] = []
        self._segment = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ended = True

    def text(self, segment: int, text: str) -> None:
        """A segment's first piece is written at once; later ones are merged."""
        first = segment != self._segment
        if first:
            self._gather_text()
            self._segment = segment
        self._text.append(text)
        self._scribe.schedule(self, at_once=first)

    def emit(self, event: TurnEvent) -> None:
        self._gather_text()
        self._waiting.append(event)
        self._segment = 0
        self._scribe.schedule(self, at_once=False)

    def _gather_text(self) -> None:
        if self._text:
            self._waiting.append(TurnEvent(text_delta=TextDelta(segment=self._segment, text="".join(self._text))))
            self._text.clear()

    def unwritten(self) -> list[tuple[str, TurnEvent]]:
        self._gather_text()
        return stamp(self.turn, self._waiting, self._last_sequence)

    def mark_written(self, count: int) -> None:
        self._scribe.feeds.publish(self._waiting[:count])
        del self._waiting[:count]
        self._last_sequence += count

    async def commit(self, also: Callable[[Tx], Awaitable[None]]) -> None:
        """Write the waiting events, and whatever `also` does, in one transaction."""

        async def write(tx: Tx) -> None:
            await self._write(tx, events)
            await also(tx)

        async with self._own_write() as events:
            await self._scribe.database.write(write)
            self.mark_written(len(events))

    async def close(self, ending: Callable[[Tx, chats.ChatRow, int], Awaitable[TurnEvent]]) -> TurnEvent:
        """Bring the turn to rest. `ending` gets the locked chat and the last sequence, and returns what it wrote."""

        async def write(tx: Tx) -> TurnEvent:
            chat = await chats.get(tx, self.turn.organization, self.turn.chat_id, lock=True)
            await self._write(tx, events)
            return await ending(tx, chat, self._last_sequence + len(events))

        async with self._own_write() as events:
            closing = await self._scribe.database.write(write)
            self.mark_written(len(events))
            self._scribe.feeds.publish([closing])
            return closing

    @contextlib.asynccontextmanager
    async def _own_write(self) -> AsyncIterator[list[tuple[str, TurnEvent]]]:
        self.committing = True
        try:
            async with self.writing:
                yield self.unwritten()
        finally:
            self.committing = False

    async def _write(self, tx: Tx, events: list[tuple[str, TurnEvent]]) -> None:
        if (await turns.get(tx, self.turn.organization, self.turn.id, lock=True)).epoch != self.turn.epoch:
            raise Fenced
        if events:
            await turns.add_events(tx, events)


class Scribe:
    def __init__(self, database: Database, feeds: Feeds) -> None:
        self.database = database
        self.feeds = feeds
        self._due: set[Journal] = set()
        self._merging: set[Journal] = set()
        self.wake = asyncio.Event()

    def schedule(self, journal: Journal, at_once: bool) -> None:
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
        """Store the unwritten events of every journal that is due, in one commit. `wake` is set when one is."""
        due, self._due = self._due, set()
        with contextlib.ExitStack() as locks:
            batch = {}
            for journal in due:
                if journal.ended:
                    continue
                if journal.committing:
                    self.schedule(journal, at_once=False)
                elif events := _unwritten(journal):
                    await journal.writing.acquire()
                    locks.callback(journal.writing.release)
                    batch[journal] = events
            if batch:
                await self._commit(batch)

    async def _commit(self, batch: dict[Journal, list[tuple[str, TurnEvent]]]) -> None:
        async def write(tx: Tx) -> dict[str, int]:
            epochs = await turns.lock_free(tx, [journal.turn.id for journal in batch])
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
            elif epoch is None:  # Locked for now, or deleted, which the runner will notice.
                self.schedule(journal, at_once=False)
            else:
                journal.on_lost(Fenced())


def _unwritten(journal: Journal) -> list[tuple[str, TurnEvent]]:
    """One turn's fault must not stop the scribe of all."""
    try:
        return journal.unwritten()
    except Exception as error:
        journal.on_lost(error)
        return []
