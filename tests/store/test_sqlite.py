"""What only the SQLite driver does."""

import asyncio
import sqlite3

import pytest

from tests.support.database import count, new_turn
from tests.support.postgres import opened
from workflow_copilot.settings import SettingsError
from workflow_copilot.store import open_database, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.workflow_pb2 import Workflow


async def test_a_write_that_does_not_fit_on_the_disk_spares_the_writes_that_share_its_commit(sqlite_url):
    async with opened(sqlite_url) as database:
        await database.write(lambda tx: tx.run("PRAGMA max_page_count = 500"))
        too_large = database.write(workflows.create, "acme", "x" * 5_000_000, Workflow(), Author())
        writes = database.write(new_turn), too_large, database.write(new_turn)
        before, refusal, after = await asyncio.gather(*writes, return_exceptions=True)
        assert "disk is full" in refusal.message
        assert (before.state, after.state, await count(database, "workflows")) == ("running", "running", 2)


async def test_an_old_sqlite_is_named_at_start_up(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(SettingsError, match=r"SQLite 3\.35 or later.*3\.34\.1"):
        await (await open_database(f"sqlite:///{tmp_path}/new.sqlite3")).close()
    assert not (tmp_path / "new.sqlite3").exists()
