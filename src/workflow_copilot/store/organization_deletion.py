"""The transactions that delete an organization. `admin.deletion` runs them in order."""

from typing import NamedTuple

from workflow_copilot.store import erasing, organizations
from workflow_copilot.store.database import Tx, now_micros

# The tables whose rows do not all go with a workflow, each with a column by which a batch is picked and that batch's
# size. A new table that no deletion cascades to belongs here.
TABLES = {
    "runs": ("id", 10),
    "activity_statuses": ("content_hash", 500),
    "deleted_runs": ("run_id", 1000),
    "sync_cursors": ("organization", 1),
    "jobs": ("kind", 100),
    "fix_usage": ("organization", 1),
    "token_usage": ("day", 1000),
    "daily_usage": ("day", 1000),
    "event_log": ("id", 1000),
    "event_log_heads": ("organization", 1),
}


class Deletion(NamedTuple):
    """One deletion of an organization. Its time tells it from that of a later organization of the same name."""

    name: str
    time: int


async def begin(tx: Tx, name: str) -> Deletion:
    """Mark the organization and revoke its keys. If a deletion is under way or was cut short, this joins it."""
    await organizations.lock(tx, name)
    now = now_micros()
    (row,) = await tx.all(
        "UPDATE organizations SET delete_time = coalesce(delete_time, $2) WHERE name = $1 RETURNING delete_time",
        name,
        now,
    )
    await tx.run("UPDATE api_keys SET revoke_time = $2 WHERE organization = $1 AND revoke_time IS NULL", name, now)
    return Deletion(name, row["delete_time"])


async def has_work_under_way(tx: Tx, deletion: Deletion) -> bool:
    """Whether a replica still holds the lease of one of the organization's turns or jobs."""
    row = await tx.one(
        """SELECT 1 FROM organizations WHERE name = $1 AND delete_time = $2 AND (
               EXISTS (SELECT 1 FROM turns WHERE organization = $1 AND state = 'running' AND lease_until > {now})
               OR EXISTS (SELECT 1 FROM jobs WHERE organization = $1 AND lease_until > {now}))""",
        *deletion,
    )
    return row is not None


async def erase_some(tx: Tx, deletion: Deletion) -> bool:
    """Erase one batch of the organization's data. Returns False if there was none left."""
    if not await _lock(tx, deletion):
        return False
    # A workflow that is itself being deleted no longer names its organization, but its versions, which go last, do.
    workflow = await tx.one(
        """SELECT id FROM workflows WHERE organization = $1
           UNION ALL SELECT id FROM workflows w WHERE organization = $2
               AND EXISTS (SELECT 1 FROM workflow_versions WHERE workflow_id = w.id AND organization = $1)
           LIMIT 1""",
        deletion.name,
        erasing.NOBODY,
    )
    if workflow:
        await erasing.erase_some_of_workflow(tx, workflow["id"])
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


async def finish(tx: Tx, deletion: Deletion) -> None:
    """Erase what was kept until now: the notes of test runs, the keys, and the settings with the mark."""
    if not await _lock(tx, deletion):
        return
    while await erase_some(tx, deletion):  # Whatever was written since the last batch.
        pass
    await tx.run("DELETE FROM test_runs WHERE organization = $1", deletion.name)
    await organizations.erase_keys(tx, deletion.name)
    await tx.run("DELETE FROM organizations WHERE name = $1", deletion.name)


async def _lock(tx: Tx, deletion: Deletion) -> bool:
    """False if another call has finished this deletion. The name may then belong to a new organization."""
    return (
        await tx.one("SELECT 1 FROM organizations WHERE name = $1 AND delete_time = $2 {lock}", *deletion) is not None
    )
