"""Deletes a workflow a little at a time, so that it holds up nobody and needs next to no room on the disk.

The first transaction takes the workflow from its organization, after which no lookup finds it. Whatever is left if the
call is cut off, housekeeping erases.
"""

from collections.abc import Awaitable, Callable
from typing import Concatenate

from workflow_copilot.errors import ServiceError
from workflow_copilot.store import event_log, workflows
from workflow_copilot.store.database import Database, P, T, Tx
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, WorkflowDeleted

NOBODY = ""
BATCH_BYTES = 1 << 20
BATCH_ROWS = 100

# For each table with many or large rows: its key within a workflow, and about how much goes with a row.
_PARTS = {
    "chats": ("id", "20000 * last_position"),
    "runs": ("id", "(SELECT length(body) FROM run_bodies b WHERE b.organization = t.organization AND b.run_id = t.id)"),
    "activity_statuses": ("content_hash", "length(status)"),
    "skyvern_versions": ("id", "length(yaml)"),
    "workflow_versions": ("version", "length(yaml)"),
}


async def delete_workflow(
    database: Database, organization: str, workflow_id: str, base_version: int, author: Author
) -> None:
    is_left = await write(database, _disown, organization, workflow_id, base_version, author)
    while is_left:
        is_left = await write(database, erase_some_of_workflow, workflow_id)
    await database.scrub()


async def write(
    database: Database, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    """For a write that deletes, which is needed most when the disk is full. Call `scrub` after the last."""
    try:
        return await database.write(query, *args, **kwargs)
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_STORAGE_FULL:
            raise
    await database.make_room()
    return await database.write(query, *args, **kwargs)


async def erase_leftovers(tx: Tx) -> bool:
    """One batch. False if there were none."""
    row = await tx.one("SELECT id FROM workflows WHERE organization = $1 LIMIT 1 {skip_locked}", NOBODY)
    if row:
        await erase_some_of_workflow(tx, row["id"])
    return row is not None


async def _disown(tx: Tx, organization: str, workflow_id: str, base_version: int, author: Author) -> bool:
    latest = await workflows.latest_version(tx, organization, workflow_id, lock=True)
    if base_version not in (0, latest):
        raise workflows.moved_on(workflow_id, base_version, latest)
    sql = "UPDATE workflows SET organization = $2, external_id = NULL, skyvern_id = NULL WHERE id = $1"
    await tx.run(sql, workflow_id, NOBODY)
    is_left = await erase_some_of_workflow(tx, workflow_id)
    await event_log.append(tx, organization, author, Event(workflow_id=workflow_id, workflow_deleted=WorkflowDeleted()))
    return is_left


async def erase_some_of_workflow(tx: Tx, workflow_id: str) -> bool:
    """Erase one batch of the workflow's rows. Returns whether anything is left."""
    room = BATCH_BYTES
    for table, (key, size) in _PARTS.items():
        sql = f"SELECT {key} AS name, {size} AS size FROM {table} t WHERE workflow_id = $1 LIMIT $2"
        for row in await tx.all(sql, workflow_id, BATCH_ROWS + 1):
            cost = max(row["size"] or 0, BATCH_BYTES // BATCH_ROWS)
            if cost > room and room < BATCH_BYTES:
                return True
            room -= cost
            await tx.run(f"DELETE FROM {table} WHERE workflow_id = $1 AND {key} = $2", workflow_id, row["name"])
    await tx.run("DELETE FROM workflows WHERE id = $1", workflow_id)
    return False
