"""Keeps a workflow's incidents in step with its stored runs.

A failed run joins the incident with its cause's fingerprint, or opens one. A completed run resolves the incidents whose
failures were all of earlier versions. The result is the same in whatever order the runs arrive.

An incident's cause and shape changes quote its runs, so the transaction that erases a run clears them. Computing them
again needs a worker, so it comes afterwards: at once in the call that erased the run, or else in a background loop.
"""

from dataclasses import replace

from workflow_copilot.incidents import causes, fallbacks
from workflow_copilot.incidents.causes import Cause
from workflow_copilot.incidents.shape_changes import shape_changes
from workflow_copilot.resources import Resources
from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.store import Tx, incidents, outcomes, runs, workflows
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.incidents import MUTED, OPEN, RESOLVED, IncidentRow
from workflow_copilot.store.outcomes import RunOutcome, is_later
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import Incident, Run, RunStatus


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


async def group(tx: Tx, organization: str, header: Run, cause: Cause | None) -> None:
    """Record a run's outcome, and open, join, leave or resolve incidents accordingly.

    The caller holds the workflow's lock, and has `cause` from `find_cause`.
    """
    before, old_incident_id = await outcomes.remove_outcome(tx, organization, header.run_id) or (None, None)
    outcome = RunOutcome(header.run_id, _end_time(header, before), header.workflow_version, header.engine_version)
    incident_id = None
    if cause:
        row = await _find_or_open(tx, organization, header, cause)
        incident_id = row.incident.incident_id
        await outcomes.add_outcome(tx, organization, header.workflow_id, incident_id, outcome)
        if (incident_id, outcome) != (old_incident_id, before):
            await _add_failure(tx, row, outcome)
    elif counts_for_incidents(header) and header.status == RunStatus.RUN_STATUS_COMPLETED:
        await outcomes.add_outcome(tx, organization, header.workflow_id, None, outcome)
        for row in await incidents.lock_open(tx, header.workflow_id):
            if is_later(outcome.run_version, row.incident.failed_version):
                await incidents.set_state(tx, row, RESOLVED, Author(), outcome.run_id)
    if old_incident_id and old_incident_id != incident_id:
        await incidents.forget_failed_run(tx, organization, old_incident_id, header.run_id, Author())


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


async def _add_failure(tx: Tx, row: IncidentRow, failure: RunOutcome) -> None:
    incident, failed = row.incident, row.incident.failed_version
    failed.workflow_version = max(failed.workflow_version, failure.version)
    failed.engine_version = max(failed.engine_version, failure.engine_version)
    row.last_time = max(row.last_time, failure.end_time)
    await incidents.save(tx, row)
    if incident.state == MUTED:
        return

    # A slow run, or a retry, of an old version does not bring back what a later version has fixed.
    success = await outcomes.success_of_latest_version(tx, incident.workflow_id)
    if success and is_later(success.run_version, failed) and _is_fixed_by(success, failure):
        await incidents.set_state(tx, row, RESOLVED, Author(), success.run_id)
    elif incident.resolving_run_id or failure.end_time > incident.resolve_time.ToMicroseconds():
        await incidents.set_state(tx, row, OPEN, Author())


def _is_fixed_by(success: RunOutcome, failure: RunOutcome) -> bool:
    """Tell whether a successful run makes a failed one obsolete, by running a later version or by ending later."""
    return is_later(success.run_version, failure.run_version) or failure.end_time < success.end_time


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
