"""Stored incidents.

An incident's counts, times and samples are computed from its runs' `outcomes`, so they stay right when a run is erased.
Its cause and shape changes quote its runs, so erasing a run clears them. The incident is then *stale* (the column
`rewrite_due`) until `incidents.grouping` has computed them again from the remaining runs.

A change that clients can see is logged: as an IncidentChanged if it is one of those, and else as an IncidentUpdated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from workflow_copilot.errors import not_found
from workflow_copilot.store import event_log, leases, outcomes, reruns, run_data, usage, workflows
from workflow_copilot.store.database import Row, Tx, new_id, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.outcomes import RunOutcome
from workflow_copilot.store.paging import LAST, PageRequest
from workflow_copilot.v1.activity_pb2 import (
    FailureCategory,
    FixState,
    Incident,
    IncidentKind,
    IncidentState,
    QueueReason,
)
from workflow_copilot.v1.event_pb2 import Event, IncidentChange, IncidentChanged, IncidentUpdated

OPEN = IncidentState.INCIDENT_STATE_OPEN
MUTED = IncidentState.INCIDENT_STATE_MUTED
RESOLVED = IncidentState.INCIDENT_STATE_RESOLVED
SAMPLE_RUNS = 5

_SERVICE = Author()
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
    """A stored incident. Change it under its lock, then `save` it. The `incidents` table explains each column."""

    organization: str
    incident: Incident
    explain_time: int | None
    fix_due: bool
    last_time: int
    may_draft: bool = True
    has_failed_again: bool = False
    review_due: int = 0
    """`save` leaves this alone. `request_review` sets it."""
    is_logged: bool = False
    """Whether this transaction has an event about it. Clients read after the commit, so they need only one."""
    _as_read: tuple[bytes, bool] = field(init=False)

    def __post_init__(self) -> None:
        self._as_read = self.incident.SerializeToString(), self.fix_due

    @property
    def looks_different(self) -> bool:
        """Whether a part that clients see has changed since it was read."""
        return self._as_read != (self.incident.SerializeToString(), self.fix_due)

    @property
    def explain_in(self) -> float:
        """The seconds until `explain_time`, or 0 if that has come."""
        return max((self.explain_time or 0) - now_micros(), 0) / 1e6


def _row(row: Row) -> IncidentRow:
    incident = Incident.FromString(row["body"])
    incident.chat_id = row["chat_id"] or ""
    incident.kind = incident.kind or IncidentKind.INCIDENT_KIND_FAILED  # The only kind that 0.1.0 had.
    return IncidentRow(
        row["organization"],
        incident,
        row["explain_time"],
        bool(row["fix_due"]),
        row["last_time"],
        bool(row["may_draft"]),
        bool(row["has_failed_again"]),
        row["review_due"],
    )


async def create(tx: Tx, organization: str, fingerprint: str, incident: Incident) -> IncidentRow:
    """Open an incident with the workflow, kind, block and cause of `incident`. An empty cause marks it as stale."""
    now, row = now_micros(), IncidentRow(organization, Incident(), explain_time=0, fix_due=False, last_time=0)
    row.incident.CopyFrom(incident)
    row.incident.incident_id, row.incident.state = new_id("inc"), OPEN
    sql = """INSERT INTO incidents (id, organization, workflow_id, fingerprint, state, explain_time, fix_due, last_time,
                                    update_time, body, rewrite_due, may_draft)
             VALUES ($1, $2, $3, $4, $5, 0, FALSE, 0, $6, $7, $8, TRUE)"""
    await tx.run(
        sql,
        row.incident.incident_id,
        organization,
        incident.workflow_id,
        fingerprint,
        OPEN,
        now,
        row.incident.SerializeToString(),
        not incident.cause,
    )
    await log_change(tx, row, IncidentChange.INCIDENT_CHANGE_OPENED, _SERVICE)
    return row


async def save(
    tx: Tx, row: IncidentRow, change: IncidentChange.ValueType | None = None, author: Author = _SERVICE
) -> None:
    """Store a locked incident, and log `change`. With none, log an update if clients would see a difference."""
    incident = row.incident
    if not row.fix_due:
        incident.ClearField("queue_reason")
    sql = """UPDATE incidents SET state = $2, chat_id = $3, explain_time = $4, fix_due = $5, last_time = $6,
                                  update_time = $7, body = $8, may_draft = $9, has_failed_again = $10
             WHERE id = $1"""
    await tx.run(
        sql,
        incident.incident_id,
        incident.state,
        incident.chat_id or None,
        row.explain_time,
        row.fix_due,
        row.last_time,
        now_micros(),
        incident.SerializeToString(),
        row.may_draft,
        row.has_failed_again,
    )
    if change:
        await log_change(tx, row, change, author)
    elif row.looks_different:
        await log_update(tx, row, author)


async def log_change(tx: Tx, row: IncidentRow, change: IncidentChange.ValueType, author: Author) -> None:
    changed = IncidentChanged(incident_id=row.incident.incident_id, change=change, chat_id=row.incident.chat_id)
    event = Event(workflow_id=row.incident.workflow_id, incident_changed=changed)
    await event_log.append(tx, row.organization, author, event)
    row.is_logged = True


async def log_update(tx: Tx, row: IncidentRow, author: Author = _SERVICE) -> None:
    """Tell clients to read an incident again. Call this for a change that `save` cannot see, as to its runs."""
    if not row.is_logged:
        updated = IncidentUpdated(incident_id=row.incident.incident_id)
        event = Event(workflow_id=row.incident.workflow_id, incident_updated=updated)
        await event_log.append(tx, row.organization, author, event)
        row.is_logged = True


async def log_if_last_good(tx: Tx, row: IncidentRow, good: RunOutcome, author: Author) -> None:
    """Log an update if a good run, just stored or erased, is or was the last before the incident's latest failure."""
    if good.end_time <= row.last_time:
        last = await outcomes.last_success(tx, row.incident.workflow_id, row.last_time)
        if last is None or last.end_time <= good.end_time:
            await log_update(tx, row, author)


async def set_state(
    tx: Tx, row: IncidentRow, state: IncidentState.ValueType, author: Author, resolving_run_id: str = ""
) -> None:
    """Open, mute or resolve a locked incident, and log the change. Does nothing if it has that state."""
    incident = row.incident
    if incident.state == state:
        return
    incident.state, incident.resolving_run_id = state, resolving_run_id
    incident.ClearField("resolve_time")
    row.has_failed_again, row.may_draft = False, state == OPEN
    if state == RESOLVED:
        incident.resolve_time.FromMicroseconds(now_micros())
    if state == OPEN:
        row.explain_time = 0  # Its shape changes are found again. It keeps any explanation that it has.
    else:
        row.fix_due = False
    await save(tx, row, _CHANGE_TO[state], author)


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


async def retire(tx: Tx, incident_id: str) -> None:
    """Close a locked incident to new runs, by making its id its fingerprint. A run with its cause opens another."""
    await tx.run("UPDATE incidents SET fingerprint = id, rewrite_due = FALSE WHERE id = $1", incident_id)


async def lock_open(tx: Tx, workflow_id: str, or_failed_since: int = LAST) -> list[IncidentRow]:
    """Lock the workflow's open incidents, and any other with a failure since that time, and return them."""
    sql = "SELECT * FROM incidents WHERE workflow_id = $1 AND (state = $2 OR last_time >= $3) ORDER BY id {lock}"
    return [_row(row) for row in await tx.all(sql, workflow_id, OPEN, or_failed_since)]


# Incidents as clients see them


async def describe(tx: Tx, organization: str, incident_id: str) -> Incident:
    """Get an incident as clients see it, with its counts, its sample runs and the state of its fix."""
    return await _described(tx, await get(tx, organization, incident_id))


async def list_recent(
    tx: Tx, organization: str, workflow_id: str, state: int, page: PageRequest
) -> tuple[list[Incident], str]:
    column, owner = await workflows.list_filter(tx, organization, workflow_id)
    sql = f"""SELECT * FROM incidents WHERE {column} = $1 AND state = coalesce($2, state) AND (last_time, id) < ($3, $4)
              ORDER BY last_time DESC, id DESC LIMIT $5"""
    rows = await tx.all(sql, owner, state or None, *page.cursor(LAST, ""), page.limit)
    rows, token = page.cut(rows, lambda row: (row["last_time"], row["id"]))
    return [await _described(tx, _row(row)) for row in rows], token


async def _described(tx: Tx, row: IncidentRow) -> Incident:
    incident = row.incident
    if results := await reruns.count_results(tx, incident.incident_id):
        incident.reruns.CopyFrom(results)
    if failures := await outcomes.latest_failures(tx, incident.incident_id, SAMPLE_RUNS):
        latest = failures[0]
        incident.run_count, first_time = await outcomes.count_failures(tx, incident.incident_id)
        incident.first_time.FromMicroseconds(first_time)
        incident.last_time.FromMicroseconds(latest.end_time)
        incident.sample_run_ids.extend(failure.run_id for failure in failures)
        incident.anomalies.extend(await run_data.anomalies_of(tx, row.organization, latest.run_id))
        if incident.anomalies:  # This takes no explanation.
            incident.failure_category = FailureCategory.FAILURE_CATEGORY_WRONG_DATA
        if good := await outcomes.last_success(tx, incident.workflow_id, latest.end_time):
            incident.last_good_run_id = good.run_id
            if await outcomes.ran_other_texts(tx, incident.workflow_id, good, latest):
                incident.version_change.good.CopyFrom(good.run_version)
                incident.version_change.failed.CopyFrom(latest.run_version)
    incident.fix_state, incident.proposal_id = await _latest_fix(tx, incident)
    sql = "SELECT state FROM turns WHERE chat_id = $1 AND state IN ('running', 'paused')"
    open_turn = await tx.one(sql, incident.chat_id) if incident.chat_id else None
    if row.fix_due:
        incident.fix_state = FixState.FIX_STATE_QUEUED
        if not incident.queue_reason:  # The last try to start it met no other obstacle.
            incident.queue_reason = QueueReason.QUEUE_REASON_CHAT_BUSY if open_turn else QueueReason.QUEUE_REASON_NEXT
    else:
        incident.ClearField("queue_reason")
        if open_turn and open_turn["state"] == "running":
            incident.fix_state = FixState.FIX_STATE_DRAFTING
    return incident


async def _latest_fix(tx: Tx, incident: Incident) -> tuple[FixState.ValueType, str]:
    """Return the state of the fix in a stored incident's chat, and the id of that chat's latest proposal."""
    if not incident.chat_id:
        return FixState.FIX_STATE_UNSPECIFIED, ""
    sql = "SELECT id, state FROM proposals WHERE chat_id = $1 AND state != 'superseded' ORDER BY id DESC LIMIT 1"
    if (proposal := await tx.one(sql, incident.chat_id)) is None:
        return FixState.FIX_STATE_NOT_PROPOSED, ""
    # The stored state is what the last review found, where the proposal's own state would not be the truth.
    is_reviewed = incident.proposal_id == proposal["id"] and incident.fix_state
    return incident.fix_state if is_reviewed else _FIX_BY_PROPOSAL[proposal["state"]], proposal["id"]


# Work that is due


async def next_to_explain(tx: Tx, organization: str) -> IncidentRow | None:
    """Return the unmuted incident with the earliest `explain_time`, which may be in the future."""
    sql = """SELECT * FROM incidents WHERE organization = $1 AND explain_time IS NOT NULL AND state != $2
             ORDER BY explain_time, state, last_time DESC LIMIT 1"""
    row = await tx.one(sql, organization, MUTED)
    return _row(row) if row else None


async def postpone_explaining(tx: Tx, incident_id: str, until: int) -> None:
    await tx.run("UPDATE incidents SET explain_time = $2 WHERE id = $1", incident_id, until)


async def request_review(tx: Tx, incident_id: str, *, is_due: bool = True) -> None:
    """Mark an incident for `incidents.review`, or clear that mark."""
    await tx.run("UPDATE incidents SET review_due = $2 WHERE id = $1", incident_id, now_micros() if is_due else 0)


async def note_proposal(tx: Tx, chat_id: str, *, is_new: bool) -> None:
    """Note that a proposal was made or decided in a chat. A new one replaces its incident's queued fix."""
    drafted = ", fix_due = FALSE, may_draft = FALSE" if is_new else ""
    await tx.run(f"UPDATE incidents SET review_due = $2{drafted} WHERE chat_id = $1", chat_id, now_micros())


async def has_fix(tx: Tx, incident: Incident) -> bool:
    """Tell whether a stored incident has a fix that waits, or that was accepted and still stands."""
    return (await _latest_fix(tx, incident))[0] in (FixState.FIX_STATE_WAITING, FixState.FIX_STATE_ACCEPTED)


async def next_to_fix(tx: Tx, organization: str, skipped_ids: Sequence[str] = ()) -> IncidentRow | None:
    """Return the incident with the most failed runs among those waiting for a fix, apart from `skipped_ids`."""
    sql = """SELECT * FROM incidents i WHERE organization = $1 AND fix_due AND NOT (id {in $2})
             ORDER BY (SELECT count(*) FROM run_outcomes WHERE incident_id = i.id) DESC, id LIMIT 1"""
    row = await tx.one(sql, organization, list(skipped_ids))
    return _row(row) if row else None


async def drop_due_fix(tx: Tx, incident_id: str) -> None:
    if row := await tx.one("UPDATE incidents SET fix_due = FALSE WHERE id = $1 AND fix_due RETURNING *", incident_id):
        await log_update(tx, _row(row))


async def lock_queued(tx: Tx, organization: str) -> list[IncidentRow]:
    """Lock the incidents that are waiting for a fix, and return them."""
    sql = "SELECT * FROM incidents WHERE organization = $1 AND fix_due ORDER BY id {lock}"
    return [_row(row) for row in await tx.all(sql, organization)]


async def count_fix(tx: Tx, organization: str) -> int:
    """Count one more drafted fix for this UTC day, and return the day's total."""
    sql = """INSERT INTO fix_usage (organization, day, fixes) VALUES ($1, $2, 1)
             ON CONFLICT (organization) DO UPDATE
             SET day = $2, fixes = CASE WHEN fix_usage.day = $2 THEN fix_usage.fixes + 1 ELSE 1 END RETURNING fixes"""
    (row,) = await tx.all(sql, organization, usage.today())
    return int(row["fixes"])


# Erasing


async def forget_failed_run(tx: Tx, organization: str, incident_id: str, run_id: str, author: Author) -> None:
    """Clear the text that an incident may have taken from a run that was erased or moved to another incident.

    The incident is deleted if it has no run left.
    """
    await tx.limit_lock_waits()  # The caller may already have locked the incident that the run has moved to.
    row = await get(tx, organization, incident_id, lock=True)
    if not await outcomes.latest_failures(tx, incident_id, 1):
        await _delete(tx, row, author)
        return
    if row.incident.explained_run_id == run_id:
        row.incident.ClearField("explanation")
        row.incident.ClearField("explained_run_id")
        row.explain_time = 0
    row.incident.ClearField("cause")
    row.incident.ClearField("shape_changes")
    await log_update(tx, row, author)
    await save(tx, row)
    await set_rewrite_due(tx, incident_id, True)


async def delete_older(tx: Tx, before_micros: int, limit: int) -> int:
    """Erase up to `limit` old incidents that have no runs, as after their data was accepted. Returns how many."""
    sql = """SELECT * FROM incidents i WHERE update_time < $1
             AND NOT EXISTS (SELECT 1 FROM run_outcomes WHERE incident_id = i.id) LIMIT $2 {skip_locked}"""
    rows = await tx.all(sql, before_micros, limit)
    for row in rows:
        await _delete(tx, _row(row), _SERVICE)
    return len(rows)


async def _delete(tx: Tx, row: IncidentRow, author: Author) -> None:
    await tx.run("DELETE FROM incidents WHERE id = $1", row.incident.incident_id)
    await log_change(tx, row, IncidentChange.INCIDENT_CHANGE_DELETED, author)


async def forget_completed_run(tx: Tx, workflow_id: str, erased: RunOutcome, author: Author) -> None:
    """Clear the shape changes of a workflow's incidents, since they may name JSON keys of an erased good run."""
    sql = "SELECT * FROM incidents WHERE workflow_id = $1 ORDER BY id {lock}"
    for row in map(_row, await tx.all(sql, workflow_id)):
        await log_if_last_good(tx, row, erased, author)
        if row.incident.shape_changes:
            row.incident.ClearField("shape_changes")
            await save(tx, row, author=author)
            await set_rewrite_due(tx, row.incident.incident_id, True)


async def set_rewrite_due(tx: Tx, incident_id: str, is_due: bool) -> None:
    """Set whether the incident's cause and shape changes must be computed again from its runs."""
    await tx.run("UPDATE incidents SET rewrite_due = $2 WHERE id = $1", incident_id, is_due)


async def list_to_rewrite(tx: Tx, workflow_id: str | None) -> list[tuple[str, str]]:
    """List the organization and id of each incident whose cause or shape changes must be computed again.

    A `workflow_id` of None means all workflows.
    """
    sql = f"""SELECT organization, id FROM incidents
              WHERE rewrite_due AND workflow_id = coalesce($1, workflow_id) AND {leases.UP_TO_DATE}"""
    return [(row["organization"], row["id"]) for row in await tx.all(sql, workflow_id)]
