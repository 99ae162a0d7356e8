"""Stored runs, and the choice of runs to replay.

A run's header, which is the Run without its blocks, inputs and page, is stored apart from the whole, so that lists and
rules read little. The column `to_backfill` marks the runs that have ended and are not the copilot's tests. Only those
are explained in bulk or replayed.
"""

from dataclasses import dataclass
from itertools import chain, zip_longest

from workflow_copilot.errors import not_found
from workflow_copilot.store import event_log, incidents, outcomes, run_data, workflows
from workflow_copilot.store.database import Row, Tx, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.paging import LAST, PageRequest
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.v1.event_pb2 import Event, RunDeleted

_WITH_STATUS = """runs r LEFT JOIN activity_statuses s
                  ON s.organization = r.organization AND s.content_hash = r.content_hash"""
_FINDINGS = """(SELECT incident_id FROM run_outcomes WHERE organization = r.organization AND run_id = r.id) AS incident,
               (SELECT anomalies FROM run_data WHERE organization = r.organization AND run_id = r.id) AS anomalies"""
_COLUMNS = f"""r.id, r.workflow_id, r.header, r.content_hash, r.fetched, r.create_time, r.update_time, s.status,
               {_FINDINGS}"""


@dataclass(frozen=True)
class StoredRun:
    run: Run
    """The run, with its times, incident, anomalies and stored status filled in."""
    content_hash: str
    fetched: bool


@dataclass(frozen=True)
class RunFilter:
    """Which runs to list. An empty field leaves none out."""

    workflow_id: str = ""
    status: int = 0
    incident_id: str = ""
    since: int | None = None
    until: int | None = None


def _with_findings(row: Row, message: bytes) -> bytes:
    """Add its incident and anomalies to a serialized Run. Protobuf reads joined messages as one."""
    return b"".join([message, Run(incident_id=row["incident"]).SerializeToString(), row["anomalies"] or b""])


def _stored(row: Row, message: bytes) -> StoredRun:
    run = Run.FromString(_with_findings(row, message))
    run.workflow_id = row["workflow_id"] or ""  # Its workflow may have been linked since the run was stored.
    run.create_time.FromMicroseconds(row["create_time"])
    run.update_time.FromMicroseconds(row["update_time"])
    if row["status"] is not None and not run.anomalies:  # It was made with no thought of them.
        run.activity_status.ParseFromString(row["status"])
    return StoredRun(run, row["content_hash"], bool(row["fetched"]))


def time_of(run: Run) -> int | None:
    """Return when a run ended or else began, in microseconds, or None if it says neither."""
    known = (getattr(run, name).ToMicroseconds() for name in ("end_time", "start_time") if run.HasField(name))
    return next(known, None)


async def require_workflow(tx: Tx, organization: str, run: Run) -> None:
    """Refuse a run that names a workflow or a version that this organization does not have."""
    if run.workflow_id and run.workflow_version > await workflows.latest_version(tx, organization, run.workflow_id):
        await workflows.get(tx, organization, run.workflow_id, run.workflow_version)


async def put(
    tx: Tx,
    organization: str,
    header: Run,
    body: bytes,
    content_hash: str,
    kind: tuple[str, str],
    *,
    to_backfill: bool,
    fetched: bool,
) -> bool:
    """Store or replace a run, and return whether its content is new. `kind` is the result of `runs.shapes.kind_of`.

    A run that was `fetched` from Skyvern never replaces one that a client recorded, nor brings back a deleted one.
    """
    await require_workflow(tx, organization, header)
    key = (organization, header.run_id)
    before = await tx.one("SELECT content_hash, fetched FROM runs WHERE organization = $1 AND id = $2 {lock}", *key)
    if before and fetched and not before["fetched"]:
        return False
    if before and before["content_hash"] != content_hash:
        await _delete_status(tx, organization, before["content_hash"])
        await tx.run("DELETE FROM run_chains WHERE organization = $1 AND run_id = $2", *key)
        await run_data.forget(tx, *key)
    sql = """INSERT INTO runs (organization, id, workflow_id, status, to_backfill, fetched, content_hash, header,
                               create_time, update_time, path_hash, shape_hash, engine_workflow_id, run_time,
                               fell_back)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9, $10, $11, $12, $13, $14)
             ON CONFLICT (organization, id) DO UPDATE
             SET workflow_id = $3, status = $4, to_backfill = $5, fetched = $6, content_hash = $7, header = $8,
                 update_time = $9, path_hash = $10, shape_hash = $11, engine_workflow_id = $12, run_time = $13,
                 fell_back = $14"""
    await tx.run(
        sql,
        *key,
        header.workflow_id or None,
        header.status,
        to_backfill,
        fetched,
        content_hash,
        header.SerializeToString(),
        now_micros(),
        *kind,
        header.engine_workflow_id or None,
        time_of(header),
        bool(header.fell_back_block_labels),
    )
    sql = """INSERT INTO run_bodies (organization, run_id, body) VALUES ($1, $2, $3)
             ON CONFLICT (organization, run_id) DO UPDATE SET body = $3, tested_yaml = NULL"""
    await tx.run(sql, *key, body)
    if not fetched:
        await tx.run("DELETE FROM deleted_runs WHERE organization = $1 AND run_id = $2", *key)
    elif await deleted_among(tx, organization, [header.run_id]):  # Checked last, to see a deletion that raced.
        await tx.run("DELETE FROM runs WHERE organization = $1 AND id = $2", *key)
        return False
    return not before or before["content_hash"] != content_hash


async def set_tested_text(tx: Tx, organization: str, run_id: str, text: str) -> None:
    """Note the draft that a stored test ran, for `workflows.text_that_ran`."""
    key = (organization, run_id)
    await tx.one("SELECT 1 FROM runs WHERE organization = $1 AND id = $2 {lock}", *key)
    await tx.run("UPDATE run_bodies SET tested_yaml = $3 WHERE organization = $1 AND run_id = $2", *key, text.encode())


async def delete(tx: Tx, organization: str, run_id: str, author: Author) -> str | None:
    """Erase a run with its status, and keep its id so that it is never fetched again. Returns its workflow's id."""
    key = (organization, run_id)
    row = await tx.one("SELECT * FROM runs WHERE organization = $1 AND id = $2 {lock}", *key)
    if row is None:
        raise not_found("run", run_id)
    await tx.run("INSERT INTO deleted_runs (organization, run_id) VALUES ($1, $2) ON CONFLICT DO NOTHING", *key)
    event = Event(workflow_id=row["workflow_id"], run_deleted=RunDeleted(run_id=run_id))
    await event_log.append(tx, organization, author, event)
    await _erase(tx, row, author)
    workflow_id: str | None = row["workflow_id"]
    return workflow_id


async def _erase(tx: Tx, row: Row, author: Author) -> None:
    """Erase a locked run, its status, and any text that incidents took from it."""
    organization, run_id = row["organization"], row["id"]
    outcome, incident_id = await outcomes.remove_outcome(tx, organization, run_id) or (None, None)
    await _delete_status(tx, organization, row["content_hash"])
    await run_data.forget(tx, organization, run_id)
    await tx.run("DELETE FROM runs WHERE organization = $1 AND id = $2", organization, run_id)
    if incident_id:
        await incidents.forget_failed_run(tx, organization, incident_id, run_id, author)
    elif outcome:
        await incidents.forget_completed_run(tx, row["workflow_id"], outcome, author)


async def deleted_among(tx: Tx, organization: str, run_ids: list[str]) -> set[str]:
    """Return those of the ids whose runs were deleted on request."""
    sql = "SELECT run_id FROM deleted_runs WHERE organization = $1 AND run_id {in $2}"
    rows = await tx.all(sql, organization, run_ids)
    return {row["run_id"] for row in rows}


async def find(tx: Tx, organization: str, run_id: str, *, whole: bool) -> StoredRun | None:
    """Find a run, with its body if `whole`, and else with only its header."""
    body = "(SELECT body FROM run_bodies WHERE organization = $1 AND run_id = $2)" if whole else "NULL"
    sql = f"SELECT {_COLUMNS}, {body} AS body FROM {_WITH_STATUS} WHERE r.organization = $1 AND r.id = $2"
    row = await tx.one(sql, organization, run_id)
    return _stored(row, row["body"] or row["header"]) if row else None


async def find_all(tx: Tx, organization: str, run_ids: list[str]) -> dict[str, Run]:
    """Read those of the runs that are stored, whole and in the given order, by their ids."""
    sql = f"""SELECT {_COLUMNS}, b.body FROM {_WITH_STATUS}
              LEFT JOIN run_bodies b ON b.organization = r.organization AND b.run_id = r.id
              WHERE r.organization = $1 AND r.id {{in $2}}"""
    found = {
        row["id"]: _stored(row, row["body"] or row["header"]).run for row in await tx.all(sql, organization, run_ids)
    }
    return {run_id: found[run_id] for run_id in run_ids if run_id in found}


async def get(tx: Tx, organization: str, run_id: str) -> Run:
    if (stored := await find(tx, organization, run_id, whole=True)) is None:
        raise not_found("run", run_id)
    return stored.run


async def list_headers(tx: Tx, organization: str, wanted: RunFilter, page: PageRequest) -> tuple[list[Run], str]:
    column, owner = await workflows.list_filter(tx, organization, wanted.workflow_id)
    values = [owner, wanted.status or None, *page.cursor(LAST, ""), page.limit, wanted.since, wanted.until]
    of_incident = ""
    if wanted.incident_id:
        await incidents.get(tx, organization, wanted.incident_id)
        of_incident = "AND r.id IN (SELECT run_id FROM run_outcomes WHERE incident_id = $8)"
        values.append(wanted.incident_id)
    sql = f"""SELECT {_COLUMNS} FROM {_WITH_STATUS}
              WHERE r.{column} = $1 AND r.status = coalesce($2, r.status) AND (r.create_time, r.id) < ($3, $4)
                AND coalesce(coalesce(r.run_time, r.create_time) >= $6, TRUE)
                AND coalesce(coalesce(r.run_time, r.create_time) < $7, TRUE) {of_incident}
              ORDER BY r.create_time DESC, r.id DESC LIMIT $5"""
    rows = await tx.all(sql, *values)
    rows, token = page.cut(rows, lambda row: (row["create_time"], row["id"]))
    return [_stored(row, row["header"]).run for row in rows], token


# A run with wrong data is explained by its anomalies, and needs no stored status.
_TO_BACKFILL = """r.to_backfill AND ($2 OR s.status IS NULL AND NOT EXISTS
    (SELECT 1 FROM run_data WHERE organization = r.organization AND run_id = r.id AND anomalies IS NOT NULL))"""


async def count_to_backfill(tx: Tx, organization: str, workflow_id: str, force: bool) -> int:
    column, owner = await workflows.list_filter(tx, organization, workflow_id)
    sql = f"SELECT count(*) AS runs FROM {_WITH_STATUS} WHERE r.{column} = $1 AND {_TO_BACKFILL}"
    (row,) = await tx.all(sql, owner, force)
    return int(row["runs"])


async def list_to_backfill(
    tx: Tx, organization: str, workflow_id: str, force: bool, page: PageRequest
) -> tuple[list[str], str]:
    """List the ids of the ended runs that have no explanation yet, or with `force` of all ended runs, newest first."""
    column, owner = await workflows.list_filter(tx, organization, workflow_id)
    sql = f"""SELECT r.id, r.create_time FROM {_WITH_STATUS}
              WHERE r.{column} = $1 AND {_TO_BACKFILL} AND (r.create_time, r.id) < ($3, $4)
              ORDER BY r.create_time DESC, r.id DESC LIMIT $5"""
    rows = await tx.all(sql, owner, force, *page.cursor(LAST, ""), page.limit)
    rows, token = page.cut(rows, lambda row: (row["create_time"], row["id"]))
    return [row["id"] for row in rows], token


async def delete_older(tx: Tx, before_micros: int, limit: int) -> int:
    """Erase up to `limit` old runs with their statuses, or statuses that have no stored run. Returns how many."""
    expired = await tx.all("SELECT * FROM runs WHERE update_time < $1 LIMIT $2 {skip_locked}", before_micros, limit)
    for row in expired:
        await _erase(tx, row, Author())
    sql = """SELECT organization, content_hash FROM activity_statuses s WHERE update_time < $1 AND NOT EXISTS
                 (SELECT 1 FROM runs r
                  WHERE r.organization = s.organization AND r.id = s.run_id AND r.content_hash = s.content_hash)
             LIMIT $2"""
    strays = await tx.all(sql, before_micros, limit - len(expired))
    for row in strays:
        await _delete_status(tx, row["organization"], row["content_hash"])
    return len(expired) + len(strays)


async def _delete_status(tx: Tx, organization: str, content_hash: str) -> None:
    sql = "DELETE FROM activity_statuses WHERE organization = $1 AND content_hash = $2"
    await tx.run(sql, organization, content_hash)


# Replay


@dataclass(frozen=True)
class RunToReplay:
    body: bytes
    """The whole Run, with its incident and anomalies, serialized."""
    text: str | None
    """The text of the workflow that the run executed, if that is known."""


async def choose_for_replay(
    tx: Tx, organization: str, workflow_id: str, limit: int, incident_id: str = ""
) -> tuple[list[str], int]:
    """Return the ids of up to `limit` runs to replay, the most informative first, and how many there are in all.

    Two lists alternate. One has the last run of each incident. The other has varied runs: the newest on each path
    through the workflow, then one with another shape of data on each path, and so on. Then come a few good runs, which
    a long incident would crowd out, and the newest runs fill the rest.

    With `incident_id`, other incidents' runs that failed or have wrong data are left out, so that a fix is judged by
    the failure that it is for.
    """
    await workflows.latest_version(tx, organization, workflow_id)
    wanted, values = "workflow_id = $1 AND to_backfill = TRUE", [workflow_id]
    if incident_id:
        own = "SELECT run_id FROM run_outcomes WHERE incident_id = $2"
        wrong = "SELECT run_id FROM run_data WHERE workflow_id = $1 AND anomalies IS NOT NULL"
        wanted += f" AND (status = {RunStatus.RUN_STATUS_COMPLETED} AND id NOT IN ({wrong}) OR id IN ({own}))"
        values.append(incident_id)
    (total,) = await tx.all(f"SELECT count(*) AS runs FROM runs WHERE {wanted}", *values)
    if not total["runs"]:
        return [], 0
    most = f"LIMIT ${len(values) + 1}"
    sql = f"""WITH kinds AS (
                 SELECT path_hash, shape_hash, max(create_time) AS newest FROM runs
                 WHERE {wanted} GROUP BY path_hash, shape_hash
             ), chosen AS (
                 SELECT *, row_number() OVER (PARTITION BY path_hash ORDER BY newest DESC) AS place FROM kinds
                 ORDER BY place, newest DESC {most}
             )
             SELECT r.id FROM chosen c JOIN runs r ON {wanted}
                 AND r.path_hash = c.path_hash AND r.shape_hash = c.shape_hash AND r.create_time = c.newest
             ORDER BY c.place, c.newest DESC"""
    varied = await tx.all(sql, *values, limit)
    sql = """SELECT (SELECT run_id FROM run_outcomes WHERE incident_id = i.id ORDER BY end_time DESC LIMIT 1) AS id
             FROM incidents i WHERE workflow_id = $1 AND $2 IN ('', i.id) ORDER BY last_time DESC LIMIT $3"""
    of_incidents = await tx.all(sql, workflow_id, incident_id, limit)
    sql = f"SELECT id FROM runs WHERE {wanted} ORDER BY create_time DESC, id DESC {most}"
    newest = await tx.all(sql, *values, limit)
    good = [{"id": one} for one in await outcomes.latest_run_ids(tx, workflow_id, limit // 10, only_good=True)]
    rows = [*chain.from_iterable(zip_longest(varied, of_incidents)), *good, *newest]
    return list(dict.fromkeys(row["id"] for row in rows if row and row["id"]))[:limit], int(total["runs"])


async def any_in_incident(tx: Tx, incident_id: str, run_ids: list[str]) -> bool:
    sql = "SELECT 1 FROM run_outcomes WHERE incident_id = $1 AND run_id {in $2} LIMIT 1"
    return await tx.one(sql, incident_id, run_ids) is not None


async def read_for_replay(tx: Tx, organization: str, run_ids: list[str], max_bytes: int) -> list[RunToReplay | None]:
    """Read the runs in order, until their size passes `max_bytes`. A run that has been erased gives None."""
    found: list[RunToReplay | None] = []
    texts: dict[int, str | None] = {}
    for run_id in run_ids:
        sql = f"""SELECT r.header, b.body, {_FINDINGS} FROM runs r
                 JOIN run_bodies b ON b.organization = r.organization AND b.run_id = r.id
                 WHERE r.organization = $1 AND r.id = $2"""
        row = await tx.one(sql, organization, run_id)
        if row is None:
            found.append(None)
            continue
        header = Run.FromString(row["header"])
        if not header.workflow_version or header.workflow_version not in texts:
            texts[header.workflow_version] = await workflows.text_that_ran(tx, organization, header)
            max_bytes -= len(texts[header.workflow_version] or "")
        found.append(RunToReplay(_with_findings(row, row["body"]), texts[header.workflow_version]))
        max_bytes -= len(row["body"])
        if max_bytes <= 0:
            break
    return found


async def any_recent_with_scripts(tx: Tx, organization: str, workflow_id: str, limit: int) -> bool:
    """Tell whether one of a workflow's latest real runs was to use cached scripts."""
    sql = """SELECT header FROM runs WHERE workflow_id = $2 AND organization = $1 AND to_backfill
             ORDER BY create_time DESC, id DESC LIMIT $3"""
    rows = await tx.all(sql, organization, workflow_id, limit)
    return any(Run.FromString(row["header"]).with_scripts for row in rows)


async def has_completed_run(tx: Tx, workflow_id: str) -> bool:
    sql = "SELECT 1 FROM runs WHERE workflow_id = $1 AND to_backfill AND status = $2 LIMIT 1"
    return await tx.one(sql, workflow_id, RunStatus.RUN_STATUS_COMPLETED) is not None
