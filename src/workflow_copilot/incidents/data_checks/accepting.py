"""Takes a person's word that the data of an incident's runs is right.

The runs become good runs, except one that also fell back. Another fault in the same field opens a new incident. The
accepted incident keeps only its runs' count and times, and retention counts its age from then.
"""

from workflow_copilot.errors import invalid
from workflow_copilot.store import Tx, incidents, run_data, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.activity_pb2 import IncidentKind
from workflow_copilot.v1.event_pb2 import IncidentChange

ACCEPTED = "Its data was unlike that of earlier runs, and a person said that it is right."

_REFUSALS = {
    IncidentKind.INCIDENT_KIND_FAILED: "this incident's runs failed. Fix the workflow, or resolve or mute the incident",
    IncidentKind.INCIDENT_KIND_BROKEN_RULE: (
        "this incident's runs broke an `always` rule. If their data is right, change or remove that rule in the"
        " workflow's cases, and resolve the incident"
    ),
    IncidentKind.INCIDENT_KIND_FELL_BACK: (
        "this incident's runs fell back, and their data counts as right. Fix the code, or resolve or mute the incident"
    ),
}


async def accept_data(tx: Tx, organization: str, incident_id: str, author: Author) -> None:
    """Make an incident's runs good runs, and close it for good. Raises ServiceError if it is of another kind."""
    workflow_id = (await incidents.get(tx, organization, incident_id)).incident.workflow_id
    await workflows.latest_version(tx, organization, workflow_id, lock=True)  # No run joins it meanwhile.
    row = await incidents.get(tx, organization, incident_id, lock=True)
    incident = row.incident
    if refusal := _REFUSALS.get(incident.kind):
        raise invalid("accept_data", f"is only for an incident of wrong data, and {refusal}")
    if incident.data_accepted:
        return

    described = await incidents.describe(tx, organization, incident_id)
    incident.run_count, incident.data_accepted = described.run_count, True
    incident.first_time.CopyFrom(described.first_time)
    incident.last_time.CopyFrom(described.last_time)
    # Erasing a run reaches only the incident that it is in, so this one keeps none of their words.
    for name in ("explanation", "explained_run_id", "shape_changes", "resolving_run_id"):
        incident.ClearField(name)
    incident.cause, incident.failure_category = ACCEPTED, described.failure_category
    row.explain_time, row.fix_due, row.has_failed_again = None, False, False
    await incidents.save(tx, row, IncidentChange.INCIDENT_CHANGE_DATA_ACCEPTED, author)
    await incidents.retire(tx, incident_id)
    await run_data.accept(tx, workflow_id, incident_id)
    await incidents.set_state(tx, row, incidents.RESOLVED, author)
    await tx.limit_lock_waits()  # This incident was locked first, whatever its place in the order.
    for other in (row, *await incidents.lock_open(tx, workflow_id)):  # The runs that are now good may resolve one.
        await incidents.request_review(tx, other.incident.incident_id)
