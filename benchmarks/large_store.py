"""A turn and a page of history in a long chat of a large store, beside those in a store with one short chat.

The model answers at once here, so that its time hides nothing. The short chat has enough messages to fill a page.
"""

import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.model import INSTANT
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import Rig, Server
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


async def large_store(rig: Rig) -> AsyncIterator[Finding]:
    """A turn and a page of history, in a long chat of a large store"""
    size = rig.size
    for kind in rig.databases:
        large_url, small_url = await rig.new_database(kind), await rig.new_database(kind)
        async with rig.service(kind, large_url) as large, rig.service(kind, small_url) as small:
            (text,) = rig.workflows(1)
            sides = [
                (large, await _fill(large, large_url, text, size.chats, size.messages), [], []),
                (small, await _fill(small, small_url, text, 0, paging.DEFAULT_SIZE), [], []),
            ]
            progress(f"{kind}: {size.store_rounds} rounds")
            for _ in range(size.store_rounds):
                for service, chat_id, turn_ms, page_ms in rig.rng.sample(sides, 2):
                    began = time.perf_counter()
                    await service.turn(INSTANT, chat_id=chat_id)
                    answered = time.perf_counter()
                    await _read_page(service, chat_id)
                    turn_ms.append((answered - began) * 1000)
                    page_ms.append((time.perf_counter() - answered) * 1000)
        where = f"{kind}, {size.chats:,} chats, {size.messages:,} messages"
        for what, column in (("a turn", 2), ("a history page", 3)):
            yield at_most(1.2, f"{where}, {what}", *(median(side[column]) for side in sides), "an empty store's")


async def _read_page(service: Server, chat_id: str) -> None:
    page = await service.stubs.copilot.GetChatHistory(GetChatHistoryRequest(chat_id=chat_id), metadata=service.metadata)
    if len(page.messages) != paging.DEFAULT_SIZE:
        raise RuntimeError(f"A page of history held {len(page.messages)} messages")


async def _fill(service: Server, url: str, workflow: str, other_chats: int, messages: int) -> str:
    """Make one real chat, copy it, and then lengthen it. Returns its id."""
    chat_id = (await service.turn(INSTANT, workflow_yaml=workflow)).chat_id
    database = await open_database(url)
    try:
        for first in range(0, other_chats, BATCH):
            await database.write(_copy_chat, chat_id, first, min(first + BATCH, other_chats))
            if first % (4 * BATCH) == 0:
                progress(f"{service.name}: storing chat {first + 1:,} of {other_chats:,}")
        await database.write(_lengthen, chat_id, messages)
        if database.shared:  # As autovacuum would have by now.
            await database.write(lambda tx: tx.run("ANALYZE"))
    finally:
        await database.close()
    return chat_id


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
    exchange = list((await chats.last_messages(tx, chat_id, 2)).values())
    for position in range(len(exchange), messages):
        await chats.add_message(tx, chat_id, exchange[position % 2])
