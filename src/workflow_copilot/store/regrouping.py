"""Finds the incidents whose fingerprints an earlier release made, and moves their runs."""

from workflow_copilot.store import leases
from workflow_copilot.store.database import Tx

_IS_OUTDATED = "fingerprint LIKE '1:%'"


async def list_workflows(tx: Tx, organization: str | None) -> list[tuple[str, str]]:
    """List the organization and id of each workflow that has such an incident. None means in all organizations."""
    sql = f"""SELECT DISTINCT organization, workflow_id FROM incidents
              WHERE {_IS_OUTDATED} AND organization = coalesce($1, organization) AND {leases.UP_TO_DATE}"""
    return [(row["organization"], row["workflow_id"]) for row in await tx.all(sql, organization)]


async def list_runs(tx: Tx, workflow_id: str) -> dict[str, str]:
    """Map each run of a workflow's outdated incidents to its incident, oldest first."""
    sql = f"""SELECT o.run_id, o.incident_id FROM incidents i JOIN run_outcomes o ON o.incident_id = i.id
              WHERE i.workflow_id = $1 AND {_IS_OUTDATED} ORDER BY o.end_time, o.run_id"""
    return {row["run_id"]: row["incident_id"] for row in await tx.all(sql, workflow_id)}


async def lock_fingerprints(tx: Tx, workflow_id: str) -> dict[str, str]:
    """Lock all of a workflow's incidents, and map each one's fingerprint to its id."""
    sql = "SELECT id, fingerprint FROM incidents WHERE workflow_id = $1 ORDER BY id {lock}"
    return {row["fingerprint"]: row["id"] for row in await tx.all(sql, workflow_id)}


async def move_runs(tx: Tx, organization: str, run_ids: list[str], incident_id: str) -> tuple[int, int, int]:
    """Put runs in an incident. Returns the latest end time, version and engine version among all that it then has."""
    sql = "UPDATE run_outcomes SET incident_id = $3 WHERE organization = $1 AND run_id {in $2}"
    await tx.run(sql, organization, run_ids, incident_id)
    sql = """SELECT max(end_time) AS end_time, max(version) AS version, max(engine_version) AS engine_version
             FROM run_outcomes WHERE incident_id = $1"""
    (row,) = await tx.all(sql, incident_id)
    return row["end_time"], row["version"], row["engine_version"]


async def set_fingerprint(tx: Tx, incident_id: str, fingerprint: str) -> None:
    await tx.run("UPDATE incidents SET fingerprint = $2 WHERE id = $1", incident_id, fingerprint)
