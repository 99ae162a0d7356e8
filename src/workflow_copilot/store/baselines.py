"""What is usual for the runs of each version of a workflow. A caller that writes one holds the workflow's lock."""

import json
from dataclasses import dataclass

from workflow_copilot.store.database import Tx

KEPT_VERSIONS = 3


@dataclass(frozen=True)
class BaselineRow:
    body: bytes
    """A serialized Baseline."""
    edited: dict[str, int]
    """For each block that was edited, in how many more runs its data may change."""
    last_time: int
    """When the latest run that it has seen ended."""


async def find(tx: Tx, workflow_id: str, version: str) -> BaselineRow | None:
    row = await tx.one("SELECT * FROM baselines WHERE workflow_id = $1 AND version = $2", workflow_id, version)
    return BaselineRow(row["body"], json.loads(row["edited"]), row["last_time"]) if row else None


async def add(tx: Tx, organization: str, workflow_id: str, version: str, row: BaselineRow) -> None:
    """Store a version's baseline, and delete those of the versions that have not run for longest."""
    sql = """DELETE FROM baselines WHERE workflow_id = $1 AND version NOT IN
                 (SELECT version FROM baselines WHERE workflow_id = $1 ORDER BY last_time DESC LIMIT $2)"""
    await tx.run(sql, workflow_id, KEPT_VERSIONS - 1)
    sql = """INSERT INTO baselines (workflow_id, version, body, edited, last_time, organization)
             VALUES ($1, $2, $3, $4, $5, $6)"""
    await tx.run(sql, workflow_id, version, row.body, json.dumps(row.edited), row.last_time, organization)


async def update(tx: Tx, workflow_id: str, version: str, row: BaselineRow) -> None:
    """Replace a baseline. One that was deleted meanwhile, along with a run, stays deleted."""
    sql = "UPDATE baselines SET body = $3, edited = $4, last_time = $5 WHERE workflow_id = $1 AND version = $2"
    await tx.run(sql, workflow_id, version, row.body, json.dumps(row.edited), row.last_time)


async def delete(tx: Tx, workflow_id: str) -> None:
    await tx.run("DELETE FROM baselines WHERE workflow_id = $1", workflow_id)
