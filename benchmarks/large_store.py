"""A turn and a page of history in a long chat of a large store, beside those in a store that is all but empty.

The large store has 100,000 chats, and its long one 10,000 messages. The empty store's chat just fills a page of 50.
The model answers at once, so that its time hides nothing. Times are medians of 200 rounds that take turns.
"""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from statistics import median

from benchmarks.model import INSTANT
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import ORGANIZATION, Rig, Server
from workflow_copilot.store import Tx, chats, open_database, paging
from workflow_copilot.v1.copilot_pb2 import GetChatHistoryRequest

BATCH = 5000
# The rows of one chat and its workflow: each table, the column that finds them, and the columns that hold ids.
TABLES = [
    ("workflows", "id", {"id"}),
    ("workflow_versions", "workflow_id", {"workflow_id"}),
    ("chats", "id", {"id", "workflow_id", "latest_turn_id"}),
    ("messages", "chat_id", {"chat_id"}),
    ("turns", "id", {"id", "chat_id"}),
    ("events", "turn_id", {"turn_id"}),
]


@dataclass
class _Store:
    service: Server
    chat_id: str
    old_workflow_id: str
    times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    async def play_round(self) -> None:
        calls = {
            "a turn": lambda: self.service.turn(INSTANT, chat_id=self.chat_id),
            "a history page": lambda: self._history(paging.DEFAULT_SIZE, chat_id=self.chat_id),
            "an old workflow's history": lambda: self._history(2, workflow_id=self.old_workflow_id),
        }
        for what, call in calls.items():
            began = time.perf_counter()
            await call()
            self.times[what].append((time.perf_counter() - began) * 1000)

    async def _history(self, messages: int, **fields: str) -> None:
        request = GetChatHistoryRequest(**fields)
        page = await self.service.stubs.copilot.GetChatHistory(request, metadata=self.service.metadata)
        if len(page.messages) != messages:
            raise RuntimeError(f"A page of history held {len(page.messages)} messages, not {messages}")


async def large_store(rig: Rig) -> AsyncIterator[Finding]:
    """A turn and a page of history, in a long chat of a large store"""
    size = rig.size
    for kind in rig.databases:
        urls, (text,) = [await rig.new_database(kind) for _ in range(2)], rig.workflows(1)
        async with rig.service(kind, urls[0]) as first, rig.service(kind, urls[1]) as second:
            large = await _fill(first, urls[0], text, size.chats, size.messages)
            empty = await _fill(second, urls[1], text, 1, paging.DEFAULT_SIZE)
            progress(f"{kind}: {size.store_rounds} rounds")
            for _ in range(size.store_rounds):
                for store in rig.rng.sample([large, empty], 2):
                    await store.play_round()
        for what, times in large.times.items():
            where = f"{kind}, {size.chats:,} chats, {size.messages:,} messages, {what}"
            yield at_most(1.2, where, median(times), median(empty.times[what]), "an empty store's")


async def _fill(service: Server, url: str, workflow: str, other_chats: int, messages: int) -> _Store:
    """Make one real chat, copy it, and then lengthen it."""
    chat_id = (await service.turn(INSTANT, workflow_yaml=workflow)).chat_id
    database = await open_database(url)
    try:
        workflow_id = (await database.read(chats.get, ORGANIZATION, chat_id)).chat.workflow_id
        for first in range(0, other_chats, BATCH):
            await database.write(_copy_chat, chat_id, first, min(first + BATCH, other_chats))
            if first % (4 * BATCH) == 0:
                progress(f"{service.name}: storing chat {first + 1:,} of {other_chats:,}")
        await database.write(_lengthen, chat_id, messages)
        if database.shared:  # As autovacuum would have by now.
            await database.write(lambda tx: tx.run("ANALYZE"))
    finally:
        await database.close()
    return _Store(service, chat_id, f"{workflow_id}_0")


def _numbers(first: int, end: int) -> str:
    return f"WITH RECURSIVE numbers (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {end})"


async def _copy_chat(tx: Tx, chat_id: str, first: int, end: int) -> None:
    chat = await tx.one("SELECT * FROM chats WHERE id = $1", chat_id)
    owners = [chat["workflow_id"]] * 2 + [chat_id] * 2 + [chat["latest_turn_id"]] * 2
    for (table, key, ids), owner in zip(TABLES, owners, strict=True):
        columns = list((await tx.one(f"SELECT * FROM {table} WHERE {key} = $1", owner)).keys())
        values = ", ".join(f"{column} || '_' || n" if column in ids else column for column in columns)
        insert = f"INSERT INTO {table} ({', '.join(columns)}) SELECT {values} FROM {table}, numbers WHERE {key} = $1"
        await tx.run(f"{_numbers(first, end)} {insert}", owner)


async def _lengthen(tx: Tx, chat_id: str, messages: int) -> None:
    """Repeat the chat's two messages."""
    insert = """INSERT INTO messages (chat_id, position, organization, size, body)
                SELECT chat_id, position + 2 * n, organization, size, body FROM messages, numbers WHERE chat_id = $1"""
    await tx.run(f"{_numbers(1, messages // 2)} {insert}", chat_id)
    await tx.run("UPDATE chats SET last_position = $2 WHERE id = $1", chat_id, messages)
