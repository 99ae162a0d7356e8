"""Writes an incident's cause and changes of shape again, from the runs that it has left.

The transaction that erases a run clears whatever an incident may have taken from that run. Writing it again needs a
worker, so that is done afterwards: at once by the call that erased the run, and otherwise by housekeeping.
"""

from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs import grouping
from workflow_copilot.runs.shapes import shape_changes
from workflow_copilot.store import Tx, incidents, run_outcomes, runs
from workflow_copilot.store.event_log import Author
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workers.pool import CapExceeded, WorkerDied


async def rewrite_due(resources: Resources, workflow_id: str | None = None) -> None:
    """Rewrite the incidents that are due, of one workflow or of all. One that fails stays due."""
    for organization, incident_id in await resources.database.glance(incidents.list_to_rewrite, workflow_id):
        try:
            await _rewrite(resources, organization, incident_id)
        except (ServiceError, CapExceeded, WorkerDied) as error:
            log.warning("incident_not_rewritten", incident_id=incident_id, exception=type(error).__name__)


async def _rewrite(resources: Resources, organization: str, incident_id: str) -> None:
    sources = await resources.database.read(_read_sources, organization, incident_id)
    if not sources:  # Its last run has expired, and it has yet to be erased.
        await resources.database.write(incidents.let_go_of, organization, incident_id, "", Author())
        return
    first, *compared = sources
    cause = await grouping.cause_in_words(resources, organization, first)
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
    """The incident's first run. Once it has been explained, also the last good run and the latest failure."""
    incident = await incidents.describe(tx, organization, incident_id)
    if (first := await run_outcomes.first_failure(tx, incident_id)) is None:
        return []
    run_ids = [first.run_id]
    if incident.explained_run_id and incident.last_good_run_id:
        run_ids += [incident.last_good_run_id, incident.sample_run_ids[0]]
    return [await runs.get(tx, organization, run_id) for run_id in run_ids]
