"""Opening a database and migrating its tables."""

import asyncio
import sqlite3
from types import SimpleNamespace

import asyncpg
import pytest

from tests.released import dumps
from tests.support.calls import eventually
from tests.support.database import add_migration, count, new_turn
from tests.support.paths import RELEASED
from tests.support.postgres import opened
from workflow_copilot.settings import SettingsError
from workflow_copilot.store import chats, migrate, open_database, organizations, turns, usage, workflows
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.v1.turn_pb2 import TURN_STATE_PAUSED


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


async def test_a_migration_has_no_deadline(postgres_url, monkeypatch):
    add_migration(monkeypatch, "SELECT pg_sleep(0.3)")
    with monkeypatch.context() as hasty:
        hasty.setattr("workflow_copilot.store.postgres.TRANSACTION_SECONDS", 0.1)
        await (await open_database(f"{postgres_url}&statement_timeout=200")).close()
    async with opened(postgres_url) as database:
        assert await count(database, "schema_versions") == len(migrate.migrations())


async def test_keys_can_be_read_while_a_migration_waits_for_a_backup(postgres_url, monkeypatch):
    async def migration_waits():
        return await backup.fetchval("SELECT 1 FROM pg_locks WHERE relation = 'api_keys'::regclass AND NOT granted")

    async with opened(postgres_url) as old:
        key = await old.write(organizations.create_key, "acme")
        backup = await asyncpg.connect(postgres_url)
        try:
            await backup.execute("BEGIN; LOCK api_keys IN ACCESS SHARE MODE")  # As pg_dump does.
            add_migration(monkeypatch, "ALTER TABLE api_keys ADD COLUMN colour TEXT")
            opening = asyncio.create_task(open_database(postgres_url))
            for _ in range(2):
                await eventually(migration_waits)
                assert await old.read_committed(organizations.find_by_key, key)
            assert not opening.done()
        finally:
            await backup.close()
        await (await opening).close()
        assert await count(old, "schema_versions") == len(migrate.migrations())


async def test_a_running_replica_still_reads_a_table_that_has_gained_a_column(postgres_url, monkeypatch):
    async with opened(postgres_url, connections=1) as old:
        turn = await old.write(new_turn)
        await old.read(turns.get, "acme", turn.id)  # This prepares the statement.
        add_migration(monkeypatch, "ALTER TABLE turns ADD COLUMN colour TEXT")
        await (await open_database(postgres_url)).close()
        assert await old.read(turns.get, "acme", turn.id) == turn


@pytest.fixture(params=sorted(path.parent.name for path in RELEASED.glob("*/surface.json")))
async def upgraded(request, database_url):
    """A frozen release's database, opened by this program."""
    dump = RELEASED / request.param / f"{database_url.partition(':')[0]}.sql"
    await dumps.load(database_url, dump.read_text(encoding="utf-8"))
    async with opened(database_url) as database:
        yield database


async def test_a_release_keeps_the_tokens_that_its_quotas_counted(upgraded):
    sql = "SELECT sum(tokens) AS tokens FROM token_usage GROUP BY organization, day ORDER BY organization, day"
    counted = [row["tokens"] for row in await upgraded.read(lambda tx: tx.all(sql))]
    days, _ = await upgraded.read(usage.list_days, "", 0, 10**6, PageRequest())
    assert [day.quota_tokens for day in days if day.quota_tokens] == counted != []


async def test_a_release_keeps_which_version_matches_each_linked_copy(upgraded):
    found, _ = await upgraded.read(workflows.list_latest, "default", 0, PageRequest())
    linked = [workflow for workflow in found if workflow.skyvern_link.synced_version]
    assert linked
    for workflow in linked:
        seen = SimpleNamespace(version_id="w_new", digest=workflow.skyvern_link.skyvern_digest, yaml="another text")
        version = await upgraded.read(workflows.matching_version, workflow.workflow_id, seen)
        assert version == workflow.skyvern_link.synced_version


async def test_a_release_s_chats_say_what_they_wait_for_and_which_message_is_automatic(upgraded):
    found, _ = await upgraded.read(chats.list_recent, "default", None, None, PageRequest())
    for chat in found:
        first, *rest = (await upgraded.read(chats.last_messages, chat.chat_id, 100)).values()
        assert chat.asks_question == bool(rest and rest[-1].options)
        assert first.automatic == bool(chat.incident_id) == (chat.actor == "on-call")
        assert not any(message.automatic for message in rest)
    waiting, _ = await upgraded.read(chats.list_recent, "default", None, None, PageRequest(), waiting=True)
    reasons = [(chat.asks_question, chat.turn_state == TURN_STATE_PAUSED, chat.pending_proposal_id) for chat in found]
    assert all(map(any, zip(*reasons, strict=True)))
    assert waiting == [chat for chat, its in zip(found, reasons, strict=True) if any(its)]


async def test_a_person_who_took_the_name_of_automatic_fixes_stays_a_person(sqlite_url):
    dump = (RELEASED / "2392ba2" / "sqlite.sql").read_text(encoding="utf-8")
    await dumps.load(sqlite_url, f"{dump}\nUPDATE chats SET actor = 'on-call';")
    async with opened(sqlite_url) as database:
        found, _ = await database.read(chats.list_recent, "default", None, None, PageRequest())
        firsts = [(await database.read(chats.last_messages, chat.chat_id, 100))[1] for chat in found]
    assert [first.automatic for first in firsts] == [bool(chat.incident_id) for chat in found]
    assert sum(first.automatic for first in firsts) == 1
