"""Stores the profile and the anomalies of each real run that completed, and the baselines that sum up the profiles."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from workflow_copilot.store.database import Tx
from workflow_copilot.v1.activity_pb2 import Anomaly, Run

RIGHT_RUNS, WRONG_RUNS, ACCEPTED_RUNS = 100, 10, 10
"""How many of the latest runs of each sort make up a workflow's history."""
KEPT_VERSIONS = 3
"""How many versions of a workflow keep their baselines."""

_THIS_RUN = "organization = $1 AND run_id = $2"


@dataclass(frozen=True)
class Standing:
    """How far a run with no anomalies can be relied on."""

    accepted: bool = False
    """Its data is unlike the earlier runs', and that is meant."""
    doubted: bool = False
    lacked_history: bool = False


@dataclass(frozen=True)
class PastRun:
    """A run in a workflow's history."""

    header: Run = field(compare=False)
    """It has the run's anomalies."""
    content_hash: str
    end_time: int
    standing: Standing
    profile: bytes | None = field(compare=False)
    """It is None for a run that was stored before there were profiles."""


@dataclass(frozen=True)
class BaselineRow:
    """What is usual for the runs of one version of a workflow."""

    body: bytes
    """A serialized Baseline."""
    edited: dict[str, int]
    """For each block that was edited, in how many more runs its data may change."""
    last_time: int
    """When the latest run that it has seen ended."""


async def add(
    tx: Tx, organization: str, run_id: str, anomalies: Sequence[Anomaly], profile: bytes | None, standing: Standing
) -> None:
    """Store what is known of a run's data, after its outcome."""
    sql = f"""INSERT INTO run_data
                  (organization, run_id, workflow_id, end_time, profile, anomalies, accepted, doubted, lacked_history)
              SELECT organization, run_id, workflow_id, end_time, $3, $4, $5, $6, $7
              FROM run_outcomes WHERE {_THIS_RUN}"""
    packed = Run(anomalies=anomalies).SerializeToString() or None
    flags = (standing.accepted, standing.doubted, standing.lacked_history)
    await tx.run(sql, organization, run_id, profile, packed, *flags)


async def set_standing(tx: Tx, organization: str, past: PastRun, standing: Standing) -> bool:
    """Lock a run that was taken for good, and give it another standing. Returns False if it has changed meanwhile."""
    key = (organization, past.header.run_id)
    sql = "SELECT 1 FROM runs WHERE organization = $1 AND id = $2 AND content_hash = $3 {lock}"
    if not await tx.one(sql, *key, past.content_hash):
        return False
    sql = f"""UPDATE run_data SET accepted = $3, doubted = $4
              WHERE {_THIS_RUN} AND anomalies IS NULL AND NOT accepted RETURNING 1"""
    return await tx.one(sql, *key, standing.accepted, standing.doubted) is not None


async def set_profiles(tx: Tx, organization: str, by_run_id: Mapping[str, bytes]) -> None:
    """Give profiles to runs that have none."""
    await tx.limit_lock_waits()  # Retention locks these rows in another order.
    sql = f"UPDATE run_data SET profile = $3 WHERE {_THIS_RUN} AND profile IS NULL"
    await tx.run_many(sql, [(organization, *item) for item in sorted(by_run_id.items())])


async def set_anomalies(tx: Tx, organization: str, run_id: str, anomalies: Sequence[Anomaly]) -> bool:
    """Lock a run and give it anomalies. Returns False if it has been erased."""
    if found := await tx.one("SELECT 1 FROM runs WHERE organization = $1 AND id = $2 {lock}", organization, run_id):
        sql = f"UPDATE run_data SET anomalies = $3 WHERE {_THIS_RUN}"
        await tx.run(sql, organization, run_id, Run(anomalies=anomalies).SerializeToString())
    return found is not None


async def anomalies_of(tx: Tx, organization: str, run_id: str) -> list[Anomaly]:
    row = await tx.one(f"SELECT anomalies FROM run_data WHERE {_THIS_RUN}", organization, run_id)
    return list(Run.FromString(row["anomalies"] or b"").anomalies) if row else []


async def history(tx: Tx, workflow_id: str, by_time: int, but_run_id: str) -> list[PastRun]:
    """Return the latest runs that ended by that time, oldest first."""
    found: dict[str, PastRun] = {}
    sorts = {"anomalies IS NULL": RIGHT_RUNS, "anomalies IS NOT NULL": WRONG_RUNS, "accepted": ACCEPTED_RUNS}
    for sort, limit in sorts.items():
        sql = f"""SELECT d.*, r.header, r.content_hash FROM (
                      SELECT * FROM run_data WHERE workflow_id = $1 AND {sort} AND end_time <= $2 AND run_id != $3
                      ORDER BY end_time DESC, run_id DESC LIMIT $4
                  ) d JOIN runs r ON r.organization = d.organization AND r.id = d.run_id"""
        for row in await tx.all(sql, workflow_id, by_time, but_run_id, limit):
            header = Run.FromString(row["header"] + (row["anomalies"] or b""))
            header.workflow_id = workflow_id  # It may have been linked since the run was stored.
            standing = Standing(bool(row["accepted"]), bool(row["doubted"]), bool(row["lacked_history"]))
            found[row["run_id"]] = PastRun(header, row["content_hash"], row["end_time"], standing, row["profile"])
    return sorted(found.values(), key=lambda past: (past.end_time, past.header.run_id))


async def is_mostly_after(tx: Tx, workflow_id: str, time: int) -> bool:
    """Tell whether most of the runs in a workflow's history ended after that time."""
    sql = """SELECT count(*) AS runs, count(*) FILTER (WHERE end_time > $2) AS later FROM (
                 SELECT end_time FROM run_data WHERE workflow_id = $1 AND anomalies IS NULL
                 ORDER BY end_time DESC LIMIT $3
             ) latest"""
    (row,) = await tx.all(sql, workflow_id, time, RIGHT_RUNS)
    return bool(2 * row["later"] > row["runs"])


async def accept(tx: Tx, workflow_id: str, incident_id: str) -> None:
    """Take an incident's runs out of it, as runs whose data is meant.

    They become good runs, except those that fell back. Those are left with no outcome, as a cancelled run is.
    """
    sql = """UPDATE run_data SET anomalies = NULL, accepted = TRUE, doubted = FALSE
             WHERE (organization, run_id) IN (SELECT organization, run_id FROM run_outcomes WHERE incident_id = $1)"""
    await tx.run(sql, incident_id)
    sql = """DELETE FROM run_outcomes WHERE incident_id = $1
             AND (SELECT fell_back FROM runs WHERE organization = run_outcomes.organization AND id = run_id)"""
    await tx.run(sql, incident_id)
    await tx.run("UPDATE run_outcomes SET incident_id = NULL WHERE incident_id = $1", incident_id)
    await delete_baselines(tx, workflow_id)


async def forget(tx: Tx, organization: str, run_id: str) -> None:
    """Erase what is known of a run's data, and the baselines that may have learned from it."""
    if row := await tx.one(f"DELETE FROM run_data WHERE {_THIS_RUN} RETURNING workflow_id", organization, run_id):
        await delete_baselines(tx, row["workflow_id"])


# Backlogs. See `incidents.data_checks.backlog`.


async def note_backlog(tx: Tx, workflow_id: str, time: int) -> None:
    """Count a run that ended at that time, if it adds to the history of one of the latest runs that lacked any."""
    latest = "FROM run_data WHERE workflow_id = $1 AND anomalies IS NULL AND end_time > $2 ORDER BY end_time DESC"
    sql = f"""UPDATE workflows SET backlog = backlog + 1 WHERE id = $1
              AND EXISTS (SELECT 1 FROM (SELECT lacked_history {latest} LIMIT $3) later WHERE lacked_history)
              AND NOT EXISTS (SELECT 1 {latest} LIMIT 1 OFFSET $4)"""
    await tx.run(sql, workflow_id, time, RIGHT_RUNS, 2 * RIGHT_RUNS)


async def count_backlog(tx: Tx, workflow_id: str) -> int:
    row = await tx.one("SELECT backlog FROM workflows WHERE id = $1", workflow_id)
    return int(row["backlog"]) if row else 0


async def clear_backlog(tx: Tx, workflow_id: str, count: int) -> None:
    """Note that a backlog has been judged, unless it has grown meanwhile."""
    await tx.run("UPDATE workflows SET backlog = 0 WHERE id = $1 AND backlog = $2", workflow_id, count)


# Baselines. A caller that adds or updates one holds the workflow's lock.


async def find_baseline(tx: Tx, workflow_id: str, version: str) -> BaselineRow | None:
    row = await tx.one("SELECT * FROM baselines WHERE workflow_id = $1 AND version = $2", workflow_id, version)
    return BaselineRow(row["body"], json.loads(row["edited"]), row["last_time"]) if row else None


async def add_baseline(tx: Tx, organization: str, workflow_id: str, version: str, row: BaselineRow) -> None:
    """Store a version's baseline, and delete those of the versions that have not run for longest."""
    sql = """DELETE FROM baselines WHERE workflow_id = $1 AND version NOT IN
                 (SELECT version FROM baselines WHERE workflow_id = $1 ORDER BY last_time DESC LIMIT $2)"""
    await tx.run(sql, workflow_id, KEPT_VERSIONS - 1)
    sql = """INSERT INTO baselines (workflow_id, version, body, edited, last_time, organization)
             VALUES ($1, $2, $3, $4, $5, $6)"""
    await tx.run(sql, workflow_id, version, row.body, json.dumps(row.edited), row.last_time, organization)


async def update_baseline(tx: Tx, workflow_id: str, version: str, row: BaselineRow) -> None:
    """Replace a baseline. One that was deleted meanwhile, along with a run, stays deleted."""
    sql = "UPDATE baselines SET body = $3, edited = $4, last_time = $5 WHERE workflow_id = $1 AND version = $2"
    await tx.run(sql, workflow_id, version, row.body, json.dumps(row.edited), row.last_time)


async def delete_baselines(tx: Tx, workflow_id: str) -> None:
    await tx.run("DELETE FROM baselines WHERE workflow_id = $1", workflow_id)
