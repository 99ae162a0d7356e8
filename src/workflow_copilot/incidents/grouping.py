"""Keeps a workflow's incidents in step with its stored runs.

A run that went wrong joins the incident with its cause's fingerprint, or opens one. Whether a run resolves or reopens
an incident depends on the workflow's texts. So its transaction only asks for a `review`, which decides afterwards.

An incident's cause and shape changes quote its runs, so the transaction that erases a run clears them. Computing them
again needs a worker, so it comes afterwards: at once in the call that erased the run, or else in a background loop.
"""

from dataclasses import replace

from workflow_copilot.incidents.shape_changes import shape_changes
from workflow_copilot.resources import Resources
from workflow_copilot.runs import causes
from workflow_copilot.runs.causes import Cause
from workflow_copilot.runs.record import WENT_WRONG, has_data, is_real
from workflow_copilot.store import Tx, incidents, outcomes, reviews, runs, workflows
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.incidents import OPEN, RESOLVED, IncidentRow
from workflow_copilot.store.outcomes import RunOutcome, is_later
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import Incident, IncidentKind, Run


async def find_cause(resources: Resources, organization: str, run: Run, header: Run) -> Cause | None:
    """Find why a run went wrong, or return None if it belongs in no incident.

    If an incident already has this cause, the text is left empty, since redacting it means parsing the workflow.
    Wrong data is found later, in the transaction that stores the run. It ranks below a broken rule, and above a
    fallback.
    """
    if not is_real(run):
        return None
    cause = None
    if run.status in WENT_WRONG:
        cause = Cause(await resources.workers.run(causes.fingerprint_of, run), "")
    elif header.fell_back_block_labels:
        cause = await resources.workers.run(causes.fallback_cause, run)
    if cause is None:
        return None
    if await resources.database.read_committed(
        incidents.find_by_fingerprint, organization, run.workflow_id, cause.fingerprint
    ):
        return cause
    return replace(cause, text=await _describe_cause(resources, organization, run))


async def _describe_cause(resources: Resources, organization: str, run: Run) -> str:
    """Say in one line why a run failed, with its workflow's secrets redacted."""
    quoted = await resources.database.read(workflows.texts_quoted_by, organization, run)
    texts = [resources.text(organization, text) for text in quoted]
    return await resources.workers.run(causes.describe_cause, run, texts)


async def group(tx: Tx, organization: str, header: Run, cause: Cause | None) -> bool:
    """Record a run's outcome, and open, join or leave incidents accordingly.

    Returns whether one is due for a review or a rewrite. The caller holds the workflow's lock, and has `cause` from
    `find_cause`.
    """
    before, old_incident_id = await outcomes.remove_outcome(tx, organization, header.run_id) or (None, None)
    end_time = runs.time_of(header) or (before.end_time if before else now_micros())
    outcome = RunOutcome(header.run_id, end_time, header.workflow_version, header.engine_version)
    incident_id, is_due = None, False
    if cause:
        row = await _find_or_open(tx, organization, header, cause)
        incident_id = row.incident.incident_id
        await outcomes.add_outcome(tx, organization, header.workflow_id, incident_id, outcome)
        await incidents.log_update(tx, row)
        if (incident_id, outcome) != (old_incident_id, before):
            is_due = await _note_failure(tx, row, outcome)
        if cause.kind == IncidentKind.INCIDENT_KIND_FELL_BACK:
            is_due |= await _note_good_run(tx, header.workflow_id, outcome, incident_id)
        elif before and old_incident_id != incident_id:
            is_due |= await doubt_what_it_resolved(tx, organization, header)
    elif has_data(header):
        await outcomes.add_outcome(tx, organization, header.workflow_id, None, outcome)
        is_due = await _note_good_run(tx, header.workflow_id, outcome)
    if old_incident_id and old_incident_id != incident_id:
        await incidents.forget_failed_run(tx, organization, old_incident_id, header.run_id, Author())
        is_due = True
    return is_due


async def _find_or_open(tx: Tx, organization: str, header: Run, cause: Cause) -> IncidentRow:
    if row := await incidents.find_by_fingerprint(tx, organization, header.workflow_id, cause.fingerprint, lock=True):
        return row
    new = Incident(
        workflow_id=header.workflow_id,
        kind=cause.kind,
        failed_block_label=cause.block_label or header.failed_block_label,
        cause=cause.text,
    )
    return await incidents.create(tx, organization, cause.fingerprint, new)


async def _note_failure(tx: Tx, row: IncidentRow, failure: RunOutcome) -> bool:
    """Add a failure to a locked incident. Returns whether that asked for a review."""
    incident, failed, is_first = row.incident, row.incident.failed_version, not row.last_time
    failed.workflow_version = max(failed.workflow_version, failure.version)
    failed.engine_version = max(failed.engine_version, failure.engine_version)
    row.last_time = max(row.last_time, failure.end_time)
    # A person who resolved it spoke also for the failures that had happened by then, and were only synced later.
    if incident.state == RESOLVED:
        row.has_failed_again |= (
            bool(incident.resolving_run_id) or failure.end_time > incident.resolve_time.ToMicroseconds()
        )
    await incidents.save(tx, row)
    # A review that is under way must not resolve it without this failure, so that one is asked for again.
    is_due = bool(is_first or row.has_failed_again or row.review_due)
    if is_due := is_due or bool(incident.chat_id and not await _is_more_of_the_same(tx, incident, failure)):
        await incidents.request_review(tx, incident.incident_id)
    return is_due


async def _is_more_of_the_same(tx: Tx, incident: Incident, failure: RunOutcome) -> bool:
    """Tell whether a failure follows one of the same known version, and so says nothing new of the incident's fix.

    A review reads all of an incident's runs, so one for each would make a long night ever slower.
    """
    latest = await outcomes.latest_failures(tx, incident.incident_id, 2)
    return (
        bool(failure.version) and [one.run_version for one in latest] == [failure.run_version] * 2 and failure in latest
    )


async def doubt_what_it_resolved(tx: Tx, organization: str, run: Run) -> bool:
    """Ask for a review of what a run resolved while it was taken for good. Returns whether there is any."""
    incident_ids = await reviews.resolved_by(tx, run.workflow_id, run.run_id)
    for incident_id in incident_ids:
        await tx.limit_lock_waits()  # The caller has locked the run's own incident, whatever its place in the order.
        row = await incidents.get(tx, organization, incident_id, lock=True)
        row.has_failed_again = True
        await incidents.save(tx, row)
        await incidents.request_review(tx, incident_id)
    return bool(incident_ids)


async def _note_good_run(tx: Tx, workflow_id: str, outcome: RunOutcome, fell_back_in: str | None = None) -> bool:
    """Ask for a review of each incident that a completed run with right data may resolve. Returns whether there is one.

    `fell_back_in` is the run's own incident, if it fell back.
    """
    if fell_back_in:
        await tx.limit_lock_waits()  # The caller has locked that incident, whatever its place in the order.
    is_due = False
    for row in await incidents.lock_open(tx, workflow_id, or_failed_since=outcome.end_time):
        incident = row.incident
        if not fell_back_in:
            await incidents.log_if_last_good(tx, row, outcome, Author())
        if (
            incident.state != OPEN
            or incident.incident_id == fell_back_in
            or not is_later(outcome.run_version, incident.failed_version)
        ):
            continue
        since = max(row.last_time, incident.reopen_time.ToMicroseconds())
        if not await reviews.has_twin(tx, row.organization, outcome.run_id, fell_back_in, since):
            await incidents.request_review(tx, incident.incident_id)
            is_due = True
    return is_due


async def rewrite_due(resources: Resources, workflow_id: str | None = None) -> None:
    """Recompute the cause and shape changes of each incident that lost a run, in one workflow or in all.

    An error is logged, and that incident is tried again by the next call.
    """
    for organization, incident_id in await resources.database.read_committed(incidents.list_to_rewrite, workflow_id):
        try:
            await _rewrite(resources, organization, incident_id)
        except Exception as error:
            log.warning("an incident could not be rewritten", incident_id=incident_id, exc_info=error)


async def _rewrite(resources: Resources, organization: str, incident_id: str) -> None:
    sources = await resources.database.read(_read_sources, organization, incident_id)
    if not sources:  # Its last run has expired, and it has yet to be erased.
        await resources.database.write(incidents.forget_failed_run, organization, incident_id, "", Author())
        return
    first, *compared = sources
    cause = first.anomalies[0].description if first.anomalies else await _describe_cause(resources, organization, first)
    changes = await resources.workers.run(shape_changes, *compared) if compared else []

    async def write(tx: Tx) -> None:
        row = await incidents.get(tx, organization, incident_id, lock=True)
        for source in sources:
            if not await runs.find(tx, organization, source.run_id, whole=False):
                return  # It was erased meanwhile, so the incident stays due.
        row.incident.cause = cause
        row.incident.ClearField("shape_changes")
        row.incident.shape_changes.extend(changes)
        await incidents.save(tx, row)
        await incidents.set_rewrite_due(tx, incident_id, False)

    await resources.database.write(write)


async def _read_sources(tx: Tx, organization: str, incident_id: str) -> list[Run]:
    """Read the runs from which an incident's text is computed.

    These are its first run and, if it has been explained, also the last good run and the latest failure.
    """
    incident = await incidents.describe(tx, organization, incident_id)
    if (first := await outcomes.first_failure(tx, incident_id)) is None:
        return []
    run_ids = [first.run_id]
    if incident.explained_run_id and incident.last_good_run_id:
        run_ids += [incident.last_good_run_id, incident.sample_run_ids[0]]
    return [await runs.get(tx, organization, run_id) for run_id in run_ids]
