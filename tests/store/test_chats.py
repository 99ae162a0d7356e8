"""SQLite runs statements on the event loop, so one that scans a large table stalls every stream."""

import sqlite3

import pytest

from workflow_copilot.store import chats, open_database
from workflow_copilot.store.paging import PageRequest


@pytest.mark.parametrize(
    ("workflow_id", "actor", "index"),
    [
        (None, None, "chats_by_use"),
        (None, "ada", "chats_by_actor"),
        ("wf_1", None, "chats_by_workflow"),
        ("wf_1", "ada", "chats_by_workflow"),
    ],
)
async def test_chats_are_listed_from_the_narrowest_index(sqlite_url, workflow_id, actor, index):
    await (await open_database(sqlite_url)).close()
    connection, plan = sqlite3.connect(sqlite_url.removeprefix("sqlite:///")), []

    class Explaining:
        async def all(self, sql, *values):
            plan.extend(row[3] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql.replace('$', '?')}", values))
            return []

    await chats.list_recent(Explaining(), "acme", workflow_id, actor, PageRequest())
    connection.close()
    (step,) = plan  # A second step would be a sort.
    assert f"USING INDEX {index} " in step
