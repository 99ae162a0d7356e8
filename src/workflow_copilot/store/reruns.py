"""The runs that Skyvern was asked to start again, how their new runs went, and the pace of those requests.

A row holds only ids. It outlives both runs, their incident and their workflow, since an erased run can be stored again.
It goes with its organization or, under retention, once both runs are gone and a year has passed.
"""

from dataclasses import dataclass

from workflow_copilot.store.database import Row, Tx
from workflow_copilot.v1.activity_pb2 import RerunCounts, RerunResult, RunStatus

KEPT_DAYS = 365
"""The least time for which a start is remembered, however short the retention of runs is."""

_WITH_RESULT = """reruns r
    LEFT JOIN run_outcomes o ON o.organization = r.organization AND o.run_id = r.run_id
    LEFT JOIN runs n ON n.organization = r.organization AND n.id = r.new_run_id AND n.to_backfill
    LEFT JOIN run_data d ON d.organization = n.organization AND d.run_id = n.id"""
_RESULT = f"""CASE WHEN r.new_run_id IS NULL THEN {RerunResult.RERUN_RESULT_UNSPECIFIED}
                   WHEN n.id IS NULL AND r.following THEN {RerunResult.RERUN_RESULT_RUNNING}
                   WHEN n.id IS NULL THEN {RerunResult.RERUN_RESULT_UNKNOWN}
                   WHEN n.status != {RunStatus.RUN_STATUS_COMPLETED} THEN {RerunResult.RERUN_RESULT_FAILED}
                   WHEN d.anomalies IS NOT NULL THEN {RerunResult.RERUN_RESULT_WRONG_DATA}
                   ELSE {RerunResult.RERUN_RESULT_COMPLETED} END"""
_UNCONFIRMED = "organization = $1 AND run_id = $2 AND marker = $3 AND new_run_id IS NULL"


@dataclass(frozen=True)
class Start:
    """A request to start a run again. The `reruns` table explains each field."""

    run_id: str
    marker: str
    skyvern_id: str
    skyvern_version: int
    request_time: int
    new_run_id: str = ""
    result: RerunResult.ValueType = RerunResult.RERUN_RESULT_UNSPECIFIED


def _start(row: Row) -> Start:
    return Start(
        row["run_id"],
        row["marker"],
        row["skyvern_id"],
        row["skyvern_version"],
        row["request_time"],
        row["new_run_id"] or "",
        row["result"],
    )


async def _list(tx: Tx, organization: str, condition: str, *values: object) -> list[Start]:
    sql = f"SELECT r.*, {_RESULT} AS result FROM {_WITH_RESULT} WHERE r.organization = $1 AND {condition}"
    return [_start(row) for row in await tx.all(f"{sql} ORDER BY r.request_time", organization, *values)]


async def list_of_incident(tx: Tx, organization: str, incident_id: str) -> list[Start]:
    """List the starts of the runs that are in the incident now, whichever incident they were in when started."""
    return await _list(tx, organization, "o.incident_id = $2", incident_id)


async def list_of_workflow(tx: Tx, organization: str, skyvern_id: str) -> list[Start]:
    return await _list(tx, organization, "r.skyvern_id = $2", skyvern_id)


async def list_followed(tx: Tx, organization: str) -> list[Start]:
    """List the starts whose outcome is awaited, apart from those whose first run has been erased."""
    return await _list(tx, organization, "r.following AND o.run_id IS NOT NULL")


async def count_results(tx: Tx, incident_id: str) -> RerunCounts | None:
    """Count how the new runs of an incident's runs went. Returns None if none was started."""
    sql = f"SELECT {_RESULT} AS result, count(*) AS runs FROM {_WITH_RESULT} WHERE o.incident_id = $1 GROUP BY 1"
    counts = {row["result"]: row["runs"] for row in await tx.all(sql, incident_id)}
    if not counts:
        return None
    return RerunCounts(
        running=counts.pop(RerunResult.RERUN_RESULT_RUNNING, 0),
        completed=counts.pop(RerunResult.RERUN_RESULT_COMPLETED, 0),
        wrong_data=counts.pop(RerunResult.RERUN_RESULT_WRONG_DATA, 0),
        failed=counts.pop(RerunResult.RERUN_RESULT_FAILED, 0),
        unknown=sum(counts.values()),
    )


async def exists(tx: Tx, organization: str, run_id: str) -> bool:
    sql = "SELECT 1 FROM reruns WHERE organization = $1 AND run_id = $2"
    return await tx.one(sql, organization, run_id) is not None


async def add(tx: Tx, organization: str, start: Start) -> None:
    sql = """INSERT INTO reruns (organization, run_id, marker, skyvern_id, skyvern_version, request_time, following)
             VALUES ($1, $2, $3, $4, $5, $6, TRUE)"""
    values = (start.run_id, start.marker, start.skyvern_id, start.skyvern_version, start.request_time)
    await tx.run(sql, organization, *values)


async def confirm(tx: Tx, organization: str, start: Start, new_run_id: str) -> bool:
    """Store the id of a start's new run. Returns False if the start was settled already."""
    sql = f"UPDATE reruns SET new_run_id = $4, following = TRUE WHERE {_UNCONFIRMED} RETURNING 1"
    return await tx.one(sql, organization, start.run_id, start.marker, new_run_id) is not None


async def withdraw(tx: Tx, organization: str, start: Start) -> bool:
    """Forget a start that surely did not happen. Returns False if it was settled already."""
    sql = f"DELETE FROM reruns WHERE {_UNCONFIRMED} RETURNING 1"
    return await tx.one(sql, organization, start.run_id, start.marker) is not None


async def stop_following(tx: Tx, organization: str, start: Start) -> bool:
    """Stop waiting for a start's outcome. Returns False if that was done already."""
    sql = """UPDATE reruns SET following = FALSE
             WHERE organization = $1 AND run_id = $2 AND coalesce(new_run_id, '') = $3 AND following RETURNING 1"""
    return await tx.one(sql, organization, start.run_id, start.new_run_id) is not None


async def delete_older(tx: Tx, before_micros: int, limit: int) -> int:
    """Forget up to `limit` old starts, of which neither run is stored any more. Returns how many."""
    sql = """SELECT organization, run_id FROM reruns r WHERE request_time < $1 AND NOT EXISTS
                 (SELECT 1 FROM runs WHERE organization = r.organization AND id IN (r.run_id, r.new_run_id))
             LIMIT $2"""
    keys = [(row["organization"], row["run_id"]) for row in await tx.all(sql, before_micros, limit)]
    await tx.run_many("DELETE FROM reruns WHERE organization = $1 AND run_id = $2", keys)
    return len(keys)


# The pace. Each organization has its own, which all replicas share.


async def seconds_to_wait(tx: Tx, organization: str) -> float:
    row = await tx.one("SELECT next_at - {now} AS wait FROM rerun_pace WHERE organization = $1", organization)
    return max(float(row["wait"]), 0) / 1000 if row else 0


async def take_turn(tx: Tx, organization: str, interval_seconds: float) -> bool:
    """Take the right to start one run now, and put the next start off. Returns False if it is too early."""
    sql = """INSERT INTO rerun_pace (organization, next_at) VALUES ($1, {now} + $2)
             ON CONFLICT (organization) DO UPDATE SET next_at = excluded.next_at WHERE rerun_pace.next_at <= {now}
             RETURNING 1"""
    return await tx.one(sql, organization, int(interval_seconds * 1000)) is not None


async def pause(tx: Tx, organization: str, seconds: float) -> None:
    """Let no run be started for that long."""
    sql = "UPDATE rerun_pace SET next_at = {now} + $2 WHERE organization = $1 AND next_at < {now} + $2"
    await tx.run(sql, organization, int(seconds * 1000))


# The runs that a call looks at


async def list_run_ids(tx: Tx, incident_id: str) -> list[str]:
    """List the ids of all of an incident's runs, oldest first."""
    sql = "SELECT run_id FROM run_outcomes WHERE incident_id = $1 ORDER BY end_time, run_id"
    return [row["run_id"] for row in await tx.all(sql, incident_id)]


async def list_run_ids_since(tx: Tx, workflow_id: str, incident_id: str, since: int) -> list[str]:
    """List the ids of an incident's runs, and of its workflow's other runs that were last stored after `since`."""
    sql = """SELECT id FROM runs WHERE workflow_id = $1 AND update_time >= $3
             UNION SELECT run_id FROM run_outcomes WHERE incident_id = $2"""
    return [row["id"] for row in await tx.all(sql, workflow_id, incident_id, since)]


async def place_of(tx: Tx, organization: str, run_id: str) -> tuple[str, str]:
    """Return the ids of a run's workflow and incident. Each is empty if it has none."""
    sql = "SELECT workflow_id, incident_id FROM run_outcomes WHERE organization = $1 AND run_id = $2"
    row = await tx.one(sql, organization, run_id)
    return (row["workflow_id"], row["incident_id"] or "") if row else ("", "")
