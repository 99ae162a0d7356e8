"""Incidents. Their counts, times and samples are read from their runs, so they follow each run that is erased."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from workflow_copilot.errors import not_found
from workflow_copilot.store import event_log, leases, workflows
from workflow_copilot.store.database import Row, Tx, new_id, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.organizations import DAY_SECONDS
from workflow_copilot.store.paging import LAST, PageRequest
from workflow_copilot.v1.activity_pb2 import FixState, Incident, IncidentState, RunVersion
from workflow_copilot.v1.event_pb2 import Event, IncidentChange, IncidentChanged

OPEN = IncidentState.INCIDENT_STATE_OPEN
MUTED = IncidentState.INCIDENT_STATE_MUTED
RESOLVED = IncidentState.INCIDENT_STATE_RESOLVED
SAMPLE_RUNS = 5

_CHANGE_TO = {
    OPEN: IncidentChange.INCIDENT_CHANGE_REOPENED,
    MUTED: IncidentChange.INCIDENT_CHANGE_MUTED,
    RESOLVED: IncidentChange.INCIDENT_CHANGE_RESOLVED,
}
_FIX_BY_PROPOSAL = {
    "pending": FixState.FIX_STATE_WAITING,
    "accepted": FixState.FIX_STATE_ACCEPTED,
    "rejected": FixState.FIX_STATE_REJECTED,
}


@dataclass
class IncidentRow:
    """Change it under its lock, and `save` it. See the `incidents` table for what each column means."""

    organization: str
    incident: Incident
    explain_time: int | None
    fix_due: bool
    last_time: int

    @property
    def explain_in(self) -> float:
        """The seconds until `explain_time`, or 0 if that has come."""
        return max((self.explain_time or 0) - now_micros(), 0) / 1e6


def _row(row: Row) -> IncidentRow:
    incident = Incident.FromString(row["body"])
    incident.chat_id = row["chat_id"] or ""
    return IncidentRow(row["organization"], incident, row["explain_time"], bool(row["fix_due"]), row["last_time"])


async def create(tx: Tx, organization: str, fingerprint: str, incident: Incident) -> IncidentRow:
    """`incident` gives the workflow, the block and the cause. If it has no cause, that is due to be written."""
    now, row = now_micros(), IncidentRow(organization, Incident(), explain_time=0, fix_due=False, last_time=0)
    row.incident.CopyFrom(incident)
    row.incident.incident_id, row.incident.state = new_id("inc"), OPEN
    await tx.run(
        """INSERT INTO incidents (id, organization, workflow_id, fingerprint, state, explain_time, fix_due, last_time,
                                  update_time, body, rewrite_due)
           VALUES ($1, $2, $3, $4, $5, 0, FALSE, 0, $6, $7, $8)""",
        *(row.incident.incident_id, organization, incident.workflow_id, fingerprint, OPEN),
        *(now, row.incident.SerializeToString(), not incident.cause),
    )
    await log_change(tx, row, IncidentChange.INCIDENT_CHANGE_OPENED, Author())
    return row


async def save(tx: Tx, row: IncidentRow) -> None:
    incident = row.incident
    await tx.run(
        """UPDATE incidents SET state = $2, chat_id = $3, explain_time = $4, fix_due = $5, last_time = $6,
                                update_time = $7, body = $8
           WHERE id = $1""",
        *(incident.incident_id, incident.state, incident.chat_id or None, row.explain_time, row.fix_due),
        *(row.last_time, now_micros(), incident.SerializeToString()),
    )


async def log_change(tx: Tx, row: IncidentRow, change: IncidentChange.ValueType, author: Author) -> None:
    changed = IncidentChanged(incident_id=row.incident.incident_id, change=change, chat_id=row.incident.chat_id)
    event = Event(workflow_id=row.incident.workflow_id, incident_changed=changed)
    await event_log.append(tx, row.organization, author, event)


async def set_state(
    tx: Tx, row: IncidentRow, state: IncidentState.ValueType, author: Author, resolving_run_id: str = ""
) -> None:
    incident = row.incident
    if incident.state == state:
        return
    incident.state, incident.resolving_run_id = state, resolving_run_id
    incident.ClearField("resolve_time")
    if state == RESOLVED:
        incident.resolve_time.FromMicroseconds(now_micros())
    if state == OPEN:
        row.explain_time = 0  # What has changed is looked at again. An explanation that it has stays.
    else:
        row.fix_due = False
    await save(tx, row)
    await log_change(tx, row, _CHANGE_TO[state], author)


async def get(tx: Tx, organization: str, incident_id: str, *, lock: bool = False) -> IncidentRow:
    sql = "SELECT * FROM incidents WHERE organization = $1 AND id = $2" + (" {lock}" if lock else "")
    if (row := await tx.one(sql, organization, incident_id)) is None:
        raise not_found("incident", incident_id)
    return _row(row)


async def find_by_fingerprint(
    tx: Tx, organization: str, workflow_id: str, fingerprint: str, *, lock: bool = False
) -> IncidentRow | None:
    sql = "SELECT * FROM incidents WHERE workflow_id = $1 AND fingerprint = $2"
    row = await tx.one(sql + (" {lock}" if lock else ""), workflow_id, fingerprint)
    return _row(row) if row and row["organization"] == organization else None


async def lock_open(tx: Tx, workflow_id: str) -> list[IncidentRow]:
    sql = "SELECT * FROM incidents WHERE workflow_id = $1 AND state = $2 ORDER BY id {lock}"
    return [_row(row) for row in await tx.all(sql, workflow_id, OPEN)]


# For clients


async def describe(tx: Tx, organization: str, incident_id: str) -> Incident:
    return await _described(tx, await get(tx, organization, incident_id))


async def list_recent(
    tx: Tx, organization: str, workflow_id: str, state: int, page: PageRequest
) -> tuple[list[Incident], str]:
    scope, owner = "organization = $1", organization
    if workflow_id:
        await workflows.latest_version(tx, organization, workflow_id)
        scope, owner = "workflow_id = $1", workflow_id
    rows = await tx.all(
        f"""SELECT * FROM incidents WHERE {scope} AND state = coalesce($2, state) AND (last_time, id) < ($3, $4)
            ORDER BY last_time DESC, id DESC LIMIT $5""",
        *(owner, state or None, *page.cursor(LAST, ""), page.limit),
    )
    rows, token = page.cut(rows, lambda row: (row["last_time"], row["id"]))
    return [await _described(tx, _row(row)) for row in rows], token


async def _described(tx: Tx, row: IncidentRow) -> Incident:
    incident = row.incident
    if failures := await latest_failures(tx, incident.incident_id, SAMPLE_RUNS):
        latest = failures[0]
        incident.run_count, first_time = await count_failures(tx, incident.incident_id)
        incident.first_time.FromMicroseconds(first_time)
        incident.last_time.FromMicroseconds(latest.end_time)
        incident.sample_run_ids.extend(failure.run_id for failure in failures)
        if good := await last_success(tx, incident.workflow_id, latest.end_time):
            incident.last_good_run_id = good.run_id
            if good.version_differs_from(latest):
                incident.version_change.good.CopyFrom(good.run_version)
                incident.version_change.failed.CopyFrom(latest.run_version)
    if incident.chat_id:
        incident.fix_state, incident.proposal_id = await _fix_in(tx, incident.chat_id)
    elif row.fix_due:
        incident.fix_state = FixState.FIX_STATE_QUEUED
    return incident


async def _fix_in(tx: Tx, chat_id: str) -> tuple[FixState.ValueType, str]:
    sql = "SELECT id, state FROM proposals WHERE chat_id = $1 AND state != 'superseded' ORDER BY id DESC LIMIT 1"
    proposal = await tx.one(sql, chat_id)
    proposal_id = proposal["id"] if proposal else ""
    if await tx.one("SELECT 1 FROM turns WHERE chat_id = $1 AND state = 'running'", chat_id):
        return FixState.FIX_STATE_DRAFTING, proposal_id
    return _FIX_BY_PROPOSAL[proposal["state"]] if proposal else FixState.FIX_STATE_NOT_PROPOSED, proposal_id


# Work that is due


async def next_to_explain(tx: Tx, organization: str) -> IncidentRow | None:
    """It may not be due yet. A muted incident is left until it is opened again."""
    row = await tx.one(
        """SELECT * FROM incidents WHERE organization = $1 AND explain_time IS NOT NULL AND state != $2
           ORDER BY explain_time, state, last_time DESC LIMIT 1""",
        *(organization, MUTED),
    )
    return _row(row) if row else None


async def postpone_explaining(tx: Tx, incident_id: str, until: int) -> None:
    await tx.run("UPDATE incidents SET explain_time = $2 WHERE id = $1", incident_id, until)


async def next_to_fix(tx: Tx, organization: str, skipped_ids: Sequence[str] = ()) -> IncidentRow | None:
    """The one with the most failures."""
    row = await tx.one(
        """SELECT * FROM incidents i WHERE organization = $1 AND fix_due AND NOT (id {in $2})
           ORDER BY (SELECT count(*) FROM run_outcomes WHERE incident_id = i.id) DESC, id LIMIT 1""",
        organization,
        list(skipped_ids),
    )
    return _row(row) if row else None


async def drop_due_fix(tx: Tx, incident_id: str) -> None:
    await tx.run("UPDATE incidents SET fix_due = FALSE WHERE id = $1", incident_id)


async def count_fix(tx: Tx, organization: str) -> int:
    """Count one more fix for this UTC day, and say how many that makes."""
    (row,) = await tx.all(
        """INSERT INTO fix_usage (organization, day, fixes) VALUES ($1, $2, 1)
           ON CONFLICT (organization) DO UPDATE
           SET day = $2, fixes = CASE WHEN fix_usage.day = $2 THEN fix_usage.fixes + 1 ELSE 1 END RETURNING fixes""",
        *(organization, int(time.time() // DAY_SECONDS)),
    )
    return int(row["fixes"])


# Erasing


async def forget_failed_run(tx: Tx, organization: str, incident_id: str, run_id: str, author: Author) -> None:
    """A run has left this incident. What may be written from that run goes too, and with its last run, the incident."""
    await tx.limit_lock_waits()  # The caller may already have locked the incident that the run has moved to.
    row = await get(tx, organization, incident_id, lock=True)
    if not await latest_failures(tx, incident_id, 1):
        await _delete(tx, row, author)
        return
    if row.incident.explained_run_id == run_id:
        row.incident.ClearField("explanation")
        row.incident.ClearField("explained_run_id")
        row.explain_time = 0
    row.incident.ClearField("cause")
    row.incident.ClearField("shape_changes")
    await save(tx, row)
    await set_rewrite_due(tx, incident_id, True)


async def forget_completed_run(tx: Tx, workflow_id: str) -> None:
    """A completed run is gone. The changes of shape in its workflow's incidents may quote its keys, so they go too."""
    for row in map(
        _row, await tx.all("SELECT * FROM incidents WHERE workflow_id = $1 ORDER BY id {lock}", workflow_id)
    ):
        if row.incident.shape_changes:
            row.incident.ClearField("shape_changes")
            await save(tx, row)
            await set_rewrite_due(tx, row.incident.incident_id, True)


async def set_rewrite_due(tx: Tx, incident_id: str, is_due: bool) -> None:
    await tx.run("UPDATE incidents SET rewrite_due = $2 WHERE id = $1", incident_id, is_due)


async def list_to_rewrite(tx: Tx, workflow_id: str | None) -> list[tuple[str, str]]:
    """The organization and id of each incident that is due to be written again, of one workflow or of all."""
    sql = f"""SELECT organization, id FROM incidents
              WHERE rewrite_due AND workflow_id = coalesce($1, workflow_id) AND {leases.UP_TO_DATE}"""
    return [(row["organization"], row["id"]) for row in await tx.all(sql, workflow_id)]


async def _delete(tx: Tx, row: IncidentRow, author: Author) -> None:
    await tx.run("DELETE FROM incidents WHERE id = $1", row.incident.incident_id)
    await log_change(tx, row, IncidentChange.INCIDENT_CHANGE_DELETED, author)


# How each run of a workflow came out: completed, or failed as part of an incident.


@dataclass(frozen=True)
class RunOutcome:
    run_id: str
    end_time: int
    version: int
    engine_version: int

    @property
    def run_version(self) -> RunVersion:
        return RunVersion(workflow_version=self.version, engine_version=self.engine_version)

    def version_differs_from(self, other: "RunOutcome") -> bool:
        return is_later(self.run_version, other.run_version) or is_later(other.run_version, self.run_version)


def is_later(one: RunVersion, other: RunVersion) -> bool:
    """The engine's numbers count first: an edit made there has none of ours, and a rollback has an earlier one."""
    if one.engine_version and other.engine_version:
        return one.engine_version > other.engine_version
    return one.workflow_version > other.workflow_version > 0


def _outcome(row: Row) -> RunOutcome:
    return RunOutcome(row["run_id"], row["end_time"], row["version"], row["engine_version"])


async def add_outcome(
    tx: Tx, organization: str, workflow_id: str, incident_id: str | None, outcome: RunOutcome
) -> None:
    await tx.run(
        """INSERT INTO run_outcomes (organization, run_id, workflow_id, incident_id, end_time, version, engine_version)
           VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        *(organization, outcome.run_id, workflow_id, incident_id),
        *(outcome.end_time, outcome.version, outcome.engine_version),
    )


async def remove_outcome(tx: Tx, organization: str, run_id: str) -> tuple[RunOutcome, str | None] | None:
    """What it was, and its incident's id."""
    row = await tx.one(
        "DELETE FROM run_outcomes WHERE organization = $1 AND run_id = $2 RETURNING *", organization, run_id
    )
    return (_outcome(row), row["incident_id"]) if row else None


async def latest_failures(tx: Tx, incident_id: str, limit: int) -> list[RunOutcome]:
    sql = "SELECT * FROM run_outcomes WHERE incident_id = $1 ORDER BY end_time DESC, run_id DESC LIMIT $2"
    return [_outcome(row) for row in await tx.all(sql, incident_id, limit)]


async def first_failure(tx: Tx, incident_id: str) -> RunOutcome | None:
    row = await tx.one(
        "SELECT * FROM run_outcomes WHERE incident_id = $1 ORDER BY end_time, run_id LIMIT 1", incident_id
    )
    return _outcome(row) if row else None


async def count_failures(tx: Tx, incident_id: str) -> tuple[int, int]:
    """How many there are, and when the first ended."""
    sql = "SELECT count(*) AS runs, min(end_time) AS first FROM run_outcomes WHERE incident_id = $1"
    (row,) = await tx.all(sql, incident_id)
    return row["runs"], row["first"] or 0


async def last_success(tx: Tx, workflow_id: str, by_time: int) -> RunOutcome | None:
    row = await tx.one(
        """SELECT * FROM run_outcomes WHERE workflow_id = $1 AND incident_id IS NULL AND end_time <= $2
           ORDER BY end_time DESC LIMIT 1""",
        *(workflow_id, by_time),
    )
    return _outcome(row) if row else None


async def success_of_latest_version(tx: Tx, workflow_id: str) -> RunOutcome | None:
    row = await tx.one(
        """SELECT * FROM run_outcomes WHERE workflow_id = $1 AND incident_id IS NULL
           ORDER BY engine_version DESC, version DESC LIMIT 1""",
        workflow_id,
    )
    return _outcome(row) if row else None
