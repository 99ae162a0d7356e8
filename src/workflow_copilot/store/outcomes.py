"""The outcome of each real run of a workflow: it was good, or it belongs to an incident.

Here a "failure" is any run in an incident, even one that completed.
"""

from dataclasses import dataclass

from workflow_copilot.store.database import Row, Tx
from workflow_copilot.v1.activity_pb2 import RunVersion

UNDOUBTED = "NOT EXISTS (SELECT 1 FROM run_data WHERE organization = o.organization AND run_id = o.run_id AND doubted)"
"""A condition on the outcome `o`. A run whose data was doubted is in no incident, but is no evidence of health."""


@dataclass(frozen=True)
class RunOutcome:
    """When a run ended, and which version it executed: by our numbering and by Skyvern's. Version 0 is unknown."""

    run_id: str
    end_time: int
    version: int
    engine_version: int

    @property
    def run_version(self) -> RunVersion:
        return RunVersion(workflow_version=self.version, engine_version=self.engine_version)


def is_later(one: RunVersion, other: RunVersion) -> bool:
    """Return whether version `one` is known to be later than `other`.

    Skyvern's numbers decide if both have one. Ours are less reliable: an edit made in Skyvern has no number of ours,
    and a rollback has an old one.
    """
    if one.engine_version and other.engine_version:
        return one.engine_version > other.engine_version
    return one.workflow_version > other.workflow_version > 0


async def ran_other_texts(tx: Tx, workflow_id: str, one: RunOutcome, other: RunOutcome) -> bool:
    """Return whether two runs executed different versions. A rollback's version counts as the one that it restored."""
    if not (is_later(one.run_version, other.run_version) or is_later(other.run_version, one.run_version)):
        return False
    sql = """SELECT 1 FROM workflow_versions a JOIN workflow_versions b ON b.workflow_id = a.workflow_id
             WHERE a.workflow_id = $1 AND a.version = $2 AND b.version = $3 AND a.yaml = b.yaml"""
    return not await tx.one(sql, workflow_id, one.version, other.version)


def outcome_of(row: Row) -> RunOutcome:
    return RunOutcome(row["run_id"], row["end_time"], row["version"], row["engine_version"])


async def add_outcome(
    tx: Tx, organization: str, workflow_id: str, incident_id: str | None, outcome: RunOutcome
) -> None:
    """Record that a run belongs to that incident or, if `incident_id` is None, that it was good."""
    sql = """INSERT INTO run_outcomes
                 (organization, run_id, workflow_id, incident_id, end_time, version, engine_version)
             VALUES ($1, $2, $3, $4, $5, $6, $7)"""
    await tx.run(
        sql,
        organization,
        outcome.run_id,
        workflow_id,
        incident_id,
        outcome.end_time,
        outcome.version,
        outcome.engine_version,
    )


async def remove_outcome(tx: Tx, organization: str, run_id: str) -> tuple[RunOutcome, str | None] | None:
    """Delete a run's outcome. Returns it with its incident's id, or None if the run had none."""
    sql = "DELETE FROM run_outcomes WHERE organization = $1 AND run_id = $2 RETURNING *"
    row = await tx.one(sql, organization, run_id)
    return (outcome_of(row), row["incident_id"]) if row else None


async def latest_failures(tx: Tx, incident_id: str, limit: int) -> list[RunOutcome]:
    sql = "SELECT * FROM run_outcomes WHERE incident_id = $1 ORDER BY end_time DESC, run_id DESC LIMIT $2"
    return [outcome_of(row) for row in await tx.all(sql, incident_id, limit)]


async def first_failure(tx: Tx, incident_id: str) -> RunOutcome | None:
    sql = "SELECT * FROM run_outcomes WHERE incident_id = $1 ORDER BY end_time, run_id LIMIT 1"
    row = await tx.one(sql, incident_id)
    return outcome_of(row) if row else None


async def count_failures(tx: Tx, incident_id: str) -> tuple[int, int]:
    """Return how many runs the incident has, and when the first of them ended."""
    sql = "SELECT count(*) AS runs, min(end_time) AS first FROM run_outcomes WHERE incident_id = $1"
    (row,) = await tx.all(sql, incident_id)
    return row["runs"], row["first"] or 0


async def last_success(tx: Tx, workflow_id: str, by_time: int) -> RunOutcome | None:
    """Return the workflow's last good run that ended by that time."""
    sql = f"""SELECT * FROM run_outcomes o WHERE workflow_id = $1 AND incident_id IS NULL AND end_time <= $2
              AND {UNDOUBTED} ORDER BY end_time DESC LIMIT 1"""
    row = await tx.one(sql, workflow_id, by_time)
    return outcome_of(row) if row else None


async def latest_run_ids(tx: Tx, workflow_id: str, limit: int, *, only_good: bool = False) -> list[str]:
    """List the ids of a workflow's latest real runs, newest first."""
    good = f"AND incident_id IS NULL AND {UNDOUBTED}" if only_good else ""
    sql = f"SELECT run_id FROM run_outcomes o WHERE workflow_id = $1 {good} ORDER BY end_time DESC LIMIT $2"
    return [row["run_id"] for row in await tx.all(sql, workflow_id, limit)]
