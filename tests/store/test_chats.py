"""SQLite runs statements on the event loop, so one that scans a large table stalls every stream."""

import sqlite3

import pytest

from workflow_copilot.store import chats, open_database
from workflow_copilot.store.paging import PageRequest


async def plan_of_list(sqlite_url, workflow_id, actor, waiting):
    await (await open_database(sqlite_url)).close()
    connection, plan = sqlite3.connect(sqlite_url.removeprefix("sqlite:///")), []

    class Explaining:
        async def all(self, sql, *values):
            plan.extend(row[3] for row in connection.execute(f"EXPLAIN QUERY PLAN {sql.replace('$', '?')}", values))
            return []

    await chats.list_recent(Explaining(), "acme", workflow_id, actor, PageRequest(), waiting=waiting)
    connection.close()
    return "\n".join(plan)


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
    plan = await plan_of_list(sqlite_url, workflow_id, actor, waiting=False)
    assert f"SEARCH chats USING INDEX {index} " in plan
    assert "TEMP B-TREE" not in plan.partition("SCAN chats")[0]  # Only the page itself may be sorted.
    assert "INDEX one_pending_proposal_a_chat" in plan and "INDEX incidents_by_chat" in plan


@pytest.mark.parametrize(("workflow_id", "actor"), [(None, None), (None, "ada"), ("wf_1", None)])
async def test_waiting_chats_are_found_without_reading_the_others(sqlite_url, workflow_id, actor):
    plan = await plan_of_list(sqlite_url, workflow_id, actor, waiting=True)
    assert all(f"INDEX {index} " in plan for index in ("pending_proposals", "paused_turns", "chats_with_question"))
    assert "chats_by_" not in plan
