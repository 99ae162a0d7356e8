"""Keeps a workflow's incidents in step with its stored runs.

A failed run joins the incident with its cause's fingerprint, or opens one. `resolving` notes which incidents a run
may resolve or reopen, and `review` decides.

An incident's cause and shape changes quote its runs, so the transaction that erases a run clears them. Computing them
again needs a worker, so it comes afterwards: at once in the call that erased the run, or else in a background loop.
"""

from dataclasses import replace

from workflow_copilot.incidents import causes, fallbacks, resolving, review
from workflow_copilot.incidents.causes import Cause
from workflow_copilot.incidents.shape_changes import shape_changes
from workflow_copilot.resources import Resources
from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.store import Tx, incidents, outcomes, runs, workflows
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.incidents import IncidentRow
from workflow_copilot.store.outcomes import RunOutcome
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import Incident, IncidentKind, Run, RunStatus


def counts_for_incidents(run: Run) -> bool:
    """Tell whether a run is a real run of a stored workflow, and not a test."""
    return bool(run.workflow_id) and not run.copilot_test


def has_data(run: Run) -> bool:
    """Tell whether a run is a real one that completed, so that its data is checked."""
    return counts_for_incidents(run) and run.status == RunStatus.RUN_STATUS_COMPLETED


async def find_cause(resources: Resources, organization: str, run: Run) -> Cause | None:
    """Find why a run went wrong, or return None if it belongs in no incident.

    If an incident already has this cause, the text is left empty, since redacting it means parsing the workflow.
    Wrong data is found later, in the transaction that stores the run. It ranks below a broken rule, and above a
    fallback.
    """
    if not counts_for_incidents(run):
        return None
    cause = None
    if run.status in WENT_WRONG:
        cause = Cause(await resources.workers.run(causes.fingerprint_of, run), "")
    elif any(block.status in WENT_WRONG for block in run.blocks):
        cause = await resources.workers.run(fallbacks.cause_of, run)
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
    return await resources.workers.run(fallbacks.describe_cause, run, texts)


async def group(tx: Tx, organization: str, header: Run, cause: Cause | None) -> bool:
    """Record a run's outcome, and open, join or leave incidents accordingly. Returns whether one is due for a review.

    The caller holds the workflow's lock, and has `cause` from `find_cause`.
    """
    before, old_incident_id = await outcomes.remove_outcome(tx, organization, header.run_id) or (None, None)
    outcome = RunOutcome(header.run_id, _end_time(header, before), header.workflow_version, header.engine_version)
    incident_id, is_due = None, False
    if cause:
        row = await _find_or_open(tx, organization, header, cause)
        incident_id = row.incident.incident_id
        await outcomes.add_outcome(tx, organization, header.workflow_id, incident_id, outcome)
        if (incident_id, outcome) != (old_incident_id, before):
            is_due = await resolving.note_failure(tx, row, outcome)
        if cause.kind == IncidentKind.INCIDENT_KIND_FELL_BACK:
            is_due |= await resolving.note_good_run(tx, header.workflow_id, outcome, incident_id)
    elif counts_for_incidents(header) and header.status == RunStatus.RUN_STATUS_COMPLETED:
        await outcomes.add_outcome(tx, organization, header.workflow_id, None, outcome)
        is_due = await resolving.note_good_run(tx, header.workflow_id, outcome)
    if old_incident_id and old_incident_id != incident_id:
        await incidents.forget_failed_run(tx, organization, old_incident_id, header.run_id, Author())
    return is_due


def _end_time(header: Run, before: RunOutcome | None) -> int:
    for field in ("end_time", "start_time"):
        if header.HasField(field):
            return int(getattr(header, field).ToMicroseconds())
    return before.end_time if before else now_micros()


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


async def follow_up(resources: Resources, organization: str, workflow_id: str, *, needs_review: bool) -> None:
    """Do what storing a run has left for afterwards. A run that is recorded again may have left an incident."""
    await rewrite_due(resources, workflow_id)
    if needs_review:
        await review.review_due(resources, organization)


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
