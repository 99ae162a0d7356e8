"""Helpers for tests that use the store directly."""

from workflow_copilot.store import chats, migrate, turns, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.workflow_pb2 import Workflow


async def new_turn(tx, lease_ms=60_000, chat_id=None):
    workflow = await workflows.create(tx, "acme", "text", Workflow(), Author())
    chat_id = chat_id or (await chats.create(tx, "acme", workflow.workflow_id, "", "")).chat.chat_id
    return await turns.create(tx, "acme", chat_id, "", "", "", lease_ms)


async def count(database, table):
    return (await database.read(lambda tx: tx.one(f"SELECT count(*) AS n FROM {table}")))["n"]


def add_migration(monkeypatch, script="-- No table changes."):
    """Make this program the next release, for the databases that it opens from now on."""
    scripts = [*migrate.migrations(), script]
    monkeypatch.setattr(migrate, "migrations", lambda: scripts)
