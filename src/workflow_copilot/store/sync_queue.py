"""The state of `runs.sync`: how far it has read Skyvern's lists of runs, and a queue of the runs to fetch.

The queue needs no lease of its own, since only the holder of the organization's sync job uses it. A sync *puts off* a
run that is unfinished or unreadable by writing its own id in `put_off_by`. Only a later sync tries that run again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from workflow_copilot.store.database import Tx

State = Literal["unfinished", "ended", "done"]


@dataclass(frozen=True)
class Linked:
    """A workflow that is linked to a copy in Skyvern."""

    workflow_id: str
    skyvern_id: str
    since_time: int | None
    """The time back to which the workflow's earlier runs were listed, or None until they have been."""


@dataclass(frozen=True)
class Queued:
    """A run in the queue. `workflow_id` is our id, and `version_id` is Skyvern's id of the version that ran."""

    run_id: str
    workflow_id: str
    version_id: str
    create_time: int
    state: State
    failures: int = 0


async def get_cursor(tx: Tx, organization: str) -> int:
    """Return the creation time up to which Skyvern's list of runs has been read, or 0."""
    row = await tx.one("SELECT create_time FROM sync_cursors WHERE organization = $1", organization)
    return row["create_time"] if row else 0


async def move_cursor(tx: Tx, organization: str, create_time: int) -> None:
    """Move the cursor forward. It never moves back, so a late write from a stalled replica does no harm."""
    sql = """INSERT INTO sync_cursors (organization, create_time) VALUES ($1, $2)
             ON CONFLICT (organization) DO UPDATE SET create_time = $2 WHERE sync_cursors.create_time < $2"""
    await tx.run(sql, organization, create_time)


async def list_linked(tx: Tx, organization: str) -> list[Linked]:
    sql = """SELECT w.id, w.skyvern_id, s.since_time
             FROM workflows w LEFT JOIN synced_workflows s ON s.workflow_id = w.id AND s.skyvern_id = w.skyvern_id
             WHERE w.organization = $1 AND w.skyvern_id IS NOT NULL"""
    rows = await tx.all(sql, organization)
    return [Linked(row["id"], row["skyvern_id"], row["since_time"]) for row in rows]


async def set_listed(tx: Tx, organization: str, linked: Linked, since_time: int) -> None:
    """Record that the workflow's past runs have been queued, back to `since_time`."""
    sql = """INSERT INTO synced_workflows (workflow_id, organization, skyvern_id, since_time)
             SELECT id, organization, $3, $4 FROM workflows WHERE organization = $1 AND id = $2
             ON CONFLICT (workflow_id) DO UPDATE SET skyvern_id = $3, since_time = $4"""
    await tx.run(sql, organization, linked.workflow_id, linked.skyvern_id, since_time)


async def add(tx: Tx, organization: str, sync_id: str, runs: Sequence[Queued]) -> None:
    """Queue runs, unless their workflow is gone. A run that is queued already is updated only if it was unfinished."""
    sql = """INSERT INTO sync_queue (organization, run_id, workflow_id, version_id, create_time, state, put_off_by,
                                     failures, retry_time)
             SELECT organization, $3, id, $4, $5, $6, CASE WHEN $6 = 'unfinished' THEN $7 ELSE '' END, 0, 0
             FROM workflows WHERE organization = $1 AND id = $2
             ON CONFLICT (organization, run_id) DO UPDATE SET state = $6, put_off_by = excluded.put_off_by
             WHERE sync_queue.state = 'unfinished'"""
    rows = [
        (organization, run.workflow_id, run.run_id, run.version_id, run.create_time, run.state, sync_id)
        for run in sorted(runs, key=lambda run: run.run_id)
    ]
    await tx.run_many(sql, rows)


async def set_still_unfinished(tx: Tx, organization: str, sync_id: str, run_ids: list[str]) -> None:
    sql = """UPDATE sync_queue SET state = 'unfinished', put_off_by = $2
             WHERE organization = $1 AND run_id {in $3} AND state != 'done'"""
    await tx.run(sql, organization, sync_id, run_ids)


async def next_batch(tx: Tx, organization: str, sync_id: str, state: State, due_by: int, limit: int) -> list[Queued]:
    """List queued runs in `state` that this sync may still try: fewest failures first, and then oldest first."""
    sql = """SELECT * FROM sync_queue WHERE organization = $1 AND state = $2 AND put_off_by != $3 AND retry_time <= $4
             ORDER BY failures, create_time LIMIT $5"""
    rows = await tx.all(sql, organization, state, sync_id, due_by, limit)
    return [
        Queued(row["run_id"], row["workflow_id"], row["version_id"], row["create_time"], state, row["failures"])
        for row in rows
    ]


async def presume_ended(tx: Tx, organization: str, sync_id: str) -> None:
    """Mark the queued unfinished runs as ended, except those that this sync has just seen still running."""
    sql = "UPDATE sync_queue SET state = 'ended' WHERE organization = $1 AND state = 'unfinished' AND put_off_by != $2"
    await tx.run(sql, organization, sync_id)


async def set_done(tx: Tx, organization: str, run_ids: list[str]) -> None:
    sql = "UPDATE sync_queue SET state = 'done', failures = 0 WHERE organization = $1 AND run_id {in $2}"
    await tx.run(sql, organization, run_ids)


async def set_failed(tx: Tx, organization: str, sync_id: str, run_id: str, retry_time: int) -> None:
    sql = """UPDATE sync_queue SET failures = failures + 1, put_off_by = $3, retry_time = $4
             WHERE organization = $1 AND run_id = $2"""
    await tx.run(sql, organization, run_id, sync_id, retry_time)


async def delete_done(tx: Tx, organization: str, created_before: int, limit: int) -> int:
    """Delete up to `limit` queue entries of fetched runs that are too old to be listed again. Returns how many."""
    sql = """DELETE FROM sync_queue WHERE organization = $1 AND run_id IN
                 (SELECT run_id FROM sync_queue
                  WHERE organization = $1 AND state = 'done' AND failures = 0 AND create_time < $2 LIMIT $3)
             RETURNING run_id"""
    rows = await tx.all(sql, organization, created_before, limit)
    return len(rows)
