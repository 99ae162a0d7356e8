"""Deletes a workflow or an organization in small transactions, which block nobody and need almost no disk space.

The first transaction detaches a workflow from its organization, so that no lookup finds it. If the call is then
interrupted, `background.retention` erases the rest. An organization is first marked as being deleted, which stops its
work; `server.admin` then calls the other steps.
"""

from collections.abc import Awaitable, Callable
from typing import Concatenate, NamedTuple

from workflow_copilot.errors import ServiceError
from workflow_copilot.store import event_log, leases, organizations, workflows
from workflow_copilot.store.database import Database, P, T, Tx, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, WorkflowDeleted

NOBODY = ""
"""The organization of a workflow that is being deleted."""
BATCH_BYTES = 1 << 20
BATCH_ROWS = 100

_RUN_BYTES = """(SELECT length(body) + coalesce(length(chain), 0)
                 FROM run_bodies LEFT JOIN run_chains USING (organization, run_id)
                 WHERE organization = t.organization AND run_id = t.id)"""
# The tables with many or large rows, each with its key within a workflow and an SQL estimate of a row's bytes.
_WORKFLOW_TABLES = {
    "chats": ("id", "20000 * last_position"),
    "runs": ("id", _RUN_BYTES),
    "case_pages": ("name", "length(content)"),
    "activity_statuses": ("content_hash", "length(status)"),
    "skyvern_versions": ("id", "length(yaml)"),
    "workflow_versions": ("version", "length(yaml)"),
}


async def delete_workflow(
    database: Database, organization: str, workflow_id: str, base_version: int, author: Author
) -> None:
    """Erase a workflow and all that belongs to it. A `base_version` other than 0 must be the latest."""
    is_left = await write(database, _disown, organization, workflow_id, base_version, author)
    while is_left:
        is_left = await write(database, erase_some_of_workflow, workflow_id)
    await database.purge_deleted()


async def write(
    database: Database, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Run a deleting query so that it cannot deadlock and works on a full disk.

    Call `Database.purge_deleted` after the last such query.
    """

    async def delete(tx: Tx) -> T:
        await tx.limit_lock_waits()
        return await query(tx, *args, **kwargs)

    try:
        return await database.write(delete)
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_STORAGE_FULL:
            raise
    await database.free_reserved_space()
    return await database.write(delete)


async def erase_leftovers(tx: Tx) -> bool:
    """Erase one batch of a workflow whose deletion was interrupted. Returns False if there is no such workflow."""
    row = await tx.one("SELECT id FROM workflows WHERE organization = $1 LIMIT 1 {skip_locked}", NOBODY)
    if row:
        await erase_some_of_workflow(tx, row["id"])
    return row is not None


async def _disown(tx: Tx, organization: str, workflow_id: str, base_version: int, author: Author) -> bool:
    """Detach a workflow from its organization, and erase its first batch. Returns whether anything is left."""
    latest = await workflows.latest_version(tx, organization, workflow_id, lock=True)
    if base_version not in (0, latest):
        raise workflows.stale_version_error(workflow_id, base_version, latest)
    sql = "UPDATE workflows SET organization = $2, external_id = NULL, skyvern_id = NULL WHERE id = $1"
    await tx.run(sql, workflow_id, NOBODY)
    is_left = await erase_some_of_workflow(tx, workflow_id)
    await event_log.append(tx, organization, author, Event(workflow_id=workflow_id, workflow_deleted=WorkflowDeleted()))
    return is_left


async def erase_some_of_workflow(tx: Tx, workflow_id: str) -> bool:
    """Erase one batch of the workflow's rows. Returns whether anything is left."""
    room = BATCH_BYTES
    for table, (key, size) in _WORKFLOW_TABLES.items():
        sql = f"SELECT {key} AS name, {size} AS size FROM {table} t WHERE workflow_id = $1 LIMIT $2"
        for row in await tx.all(sql, workflow_id, BATCH_ROWS + 1):
            cost = max(row["size"] or 0, BATCH_BYTES // BATCH_ROWS)
            if cost > room and room < BATCH_BYTES:
                return True
            room -= cost
            await tx.run(f"DELETE FROM {table} WHERE workflow_id = $1 AND {key} = $2", workflow_id, row["name"])
    await tx.run("DELETE FROM workflows WHERE id = $1", workflow_id)
    return False


# Organizations


# The tables that deleting the workflows does not empty, each with the column that picks a batch and the batch's
# size. A new table that no deletion cascades to belongs here.
TABLES = {
    "runs": ("id", 10),
    "activity_statuses": ("content_hash", 500),
    "deleted_runs": ("run_id", 1000),
    "reruns": ("run_id", 1000),
    "rerun_pace": ("organization", 1),
    "sync_cursors": ("organization", 1),
    "jobs": ("kind", 100),
    "fix_usage": ("organization", 1),
    "token_usage": ("day", 1000),  # It holds rows of 0.1.0, until the next release drops it.
    "daily_usage": ("day", 1000),
    "event_log": ("id", 1000),
    "event_log_heads": ("organization", 1),
}


class OrganizationDeletion(NamedTuple):
    """Identifies a deletion by the organization's name and its start time, since the name can be used again later."""

    name: str
    time: int


async def begin_organization(tx: Tx, name: str) -> OrganizationDeletion:
    """Mark the organization as being deleted, and revoke its keys. An unfinished deletion is resumed."""
    await organizations.lock(tx, name)
    now = now_micros()
    sql = "UPDATE organizations SET delete_time = coalesce(delete_time, $2) WHERE name = $1 RETURNING delete_time"
    (row,) = await tx.all(sql, name, now)
    await tx.run("UPDATE api_keys SET revoke_time = $2 WHERE organization = $1 AND revoke_time IS NULL", name, now)
    return OrganizationDeletion(name, row["delete_time"])


async def has_work_under_way(tx: Tx, deletion: OrganizationDeletion) -> bool:
    """Return whether a replica still holds the lease of one of the organization's turns or jobs."""
    sql = f"""SELECT 1 FROM organizations WHERE name = $1 AND delete_time = $2 AND (
                 EXISTS (SELECT 1 FROM turns WHERE organization = $1 AND state = 'running' AND {leases.HELD})
                 OR EXISTS (SELECT 1 FROM jobs WHERE organization = $1 AND {leases.HELD}))"""
    row = await tx.one(sql, *deletion)
    return row is not None


async def erase_some_of_organization(tx: Tx, deletion: OrganizationDeletion) -> bool:
    """Erase one batch of the organization's data. Returns False if there was none left."""
    if not await _lock(tx, deletion):
        return False
    # A workflow that is itself being deleted no longer names its organization, but its versions, which go last, do.
    sql = """SELECT id FROM workflows WHERE organization = $1
             UNION ALL SELECT id FROM workflows w WHERE organization = $2
                 AND EXISTS (SELECT 1 FROM workflow_versions WHERE workflow_id = w.id AND organization = $1)
             LIMIT 1"""
    workflow = await tx.one(sql, deletion.name, NOBODY)
    if workflow:
        await erase_some_of_workflow(tx, workflow["id"])
        return True
    for table, (key, batch) in TABLES.items():
        if await tx.all(
            f"""DELETE FROM {table} WHERE organization = $1
                AND {key} IN (SELECT {key} FROM {table} WHERE organization = $1 LIMIT $2) RETURNING 1""",
            deletion.name,
            batch,
        ):
            return True
    return False


async def finish_organization(tx: Tx, deletion: OrganizationDeletion) -> None:
    """Erase the organization's last rows: its test runs, its API keys and its settings."""
    if not await _lock(tx, deletion):
        return
    while await erase_some_of_organization(tx, deletion):  # Whatever was written since the last batch.
        pass
    await tx.run("DELETE FROM test_runs WHERE organization = $1", deletion.name)
    await organizations.erase_keys(tx, deletion.name)
    await tx.run("DELETE FROM organizations WHERE name = $1", deletion.name)


async def _lock(tx: Tx, deletion: OrganizationDeletion) -> bool:
    """Lock the organization's row. Returns False if another call has already finished this deletion."""
    return (
        await tx.one("SELECT 1 FROM organizations WHERE name = $1 AND delete_time = $2 {lock}", *deletion) is not None
    )
