"""One suite for both drivers."""

import asyncio
import sqlite3

import pytest

from tests.support.calls import eventually
from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError
from workflow_copilot.store import chats, migrate, open_database, turns, workflows
from workflow_copilot.v1.workflow_pb2 import Workflow


@pytest.fixture
async def database(database_url):
    opened = await open_database(database_url, connections=5)
    yield opened
    await opened.close()


async def new_turn(tx, lease_ms=60_000, chat_id=None):
    workflow = await workflows.create(tx, "acme", "text", Workflow())
    chat_id = chat_id or (await chats.create(tx, "acme", workflow.workflow_id, "", "")).chat.chat_id
    return await turns.create(tx, "acme", chat_id, "", "", "", lease_ms)


async def count(database, table):
    return (await database.read(lambda tx: tx.one(f"SELECT count(*) AS n FROM {table}")))["n"]


async def test_a_failed_write_leaves_nothing_and_spares_the_writes_beside_it(database):
    async def half_done(tx):
        await new_turn(tx)
        raise LookupError

    writes = [database.write(query) for query in (new_turn, half_done, new_turn)]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [turns.TurnRow, LookupError, turns.TurnRow]
    assert await count(database, "workflows") == 2


async def test_the_database_itself_allows_one_open_turn_a_chat(database):
    turn = await database.write(new_turn)
    with pytest.raises(Exception, match=r"(?i)unique"):
        await database.write(new_turn, chat_id=turn.chat_id)


async def test_of_writes_from_one_base_version_one_wins(database):
    created = await database.write(workflows.create, "acme", "text", Workflow())
    writes = [
        database.write(workflows.add_version, "acme", created.workflow_id, 1, f"v{n}", Workflow()) for n in range(5)
    ]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == [ServiceError.__name__] * 4 + ["Workflow"]


async def test_a_turn_is_claimed_once_and_only_after_its_lease(database):
    alive, dead = await database.write(new_turn), await database.write(new_turn, lease_ms=-1)
    claims = await asyncio.gather(*(database.write(turns.claim, 10, 60_000) for _ in range(4)))
    assert [(turn.id, turn.epoch, turn.crashes) for claim in claims for turn in claim] == [(dead.id, 2, 1)]
    assert await database.write(turns.renew_leases, {alive.id: 1, dead.id: 1}, 60_000) == [alive.id]


async def test_a_handover_is_no_crash(database):
    turn = await database.write(new_turn)
    await database.write(turns.hand_over, {turn.id: turn.epoch})
    assert [claimed.crashes for claimed in await database.write(turns.claim, 10, 60_000)] == [0]


async def test_replicas_can_migrate_at_once(database_url):
    opened = await asyncio.gather(*(open_database(database_url) for _ in range(4)))
    assert await count(opened[0], "schema_versions") == len(migrate.migrations())
    for database in opened:
        await database.close()


async def test_a_later_migration_keeps_the_data_and_then_an_older_program_is_refused(
    database, database_url, monkeypatch
):
    await database.write(new_turn)
    scripts = [*migrate.migrations(), "ALTER TABLE chats ADD COLUMN colour TEXT;"]
    with monkeypatch.context() as newer:
        newer.setattr(migrate, "migrations", lambda: scripts)
        await (await open_database(database_url)).close()
    with pytest.raises(SettingsError, match=f"schema version {len(scripts)}"):
        await open_database(database_url)
    assert (await count(database, "schema_versions"), await count(database, "chats")) == (len(scripts), 1)


async def test_every_table_names_the_organization(sqlite_url):
    await (await open_database(sqlite_url)).close()
    connection = sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))
    tables = dict(connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    connection.close()
    assert {name for name, sql in tables.items() if "organization TEXT" not in sql} == {
        "schema_versions",
        "organizations",
    }


async def test_a_frozen_transaction_loses_its_locks_with_its_lease(postgres_url):
    frozen, healthy = await open_database(postgres_url, lease_seconds=0.5), await open_database(postgres_url)
    turn = await healthy.write(new_turn, lease_ms=-1)
    locked, editable_copy = asyncio.Event(), asyncio.Event()

    async def freeze(tx):
        await turns.get(tx, "acme", turn.id, lock=True)
        locked.set()
        await editable_copy.wait()
        await turns.reset_crashes(tx, turn.id)

    write = asyncio.create_task(frozen.write(freeze))
    await locked.wait()
    await eventually(lambda: healthy.write(turns.claim, 1, 60_000))
    editable_copy.set()
    with pytest.raises(ServiceError, match="cannot be reached"):
        await write
    assert (await frozen.read(turns.get, "acme", turn.id)).crashes == 1
    await frozen.close()
    await healthy.close()
