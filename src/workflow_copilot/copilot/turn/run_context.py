"""What the model is told beside the run that it debugs: the run's incident, and how the run and the workflow differ."""

from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm.sections import section
from workflow_copilot.runs.comparing import incident_overview
from workflow_copilot.store import Tx, incidents, runs, skyvern_versions
from workflow_copilot.v1.activity_pb2 import Incident
from workflow_copilot.v1.errors_pb2 import ErrorReason


async def opening(turn: TurnContext) -> list[str]:
    request, parts = turn.checkpoint.request, []
    if request.run_warnings:
        parts.append(section("run_warnings", "\n".join(warning.message for warning in request.run_warnings)))
    if request.incident_id:
        try:
            found = await turn.resources.database.read(_read_incident, turn.organization.name, request.incident_id)
        except ServiceError as error:
            if error.reason != ErrorReason.ERROR_REASON_INCIDENT_NOT_FOUND:
                raise
        else:
            overview = await turn.resources.workers.run(incident_overview, *found)
            parts.append(section("incident", await turn.without_secrets(overview)))
    return parts


async def _read_incident(tx: Tx, organization: str, incident_id: str) -> tuple[Incident, str | None, str | None]:
    """With the texts that its last good run and its latest failure ran, if those were different versions."""
    incident = await incidents.describe(tx, organization, incident_id)
    if not incident.HasField("version_change"):
        return incident, None, None
    good = await runs.get(tx, organization, incident.last_good_run_id)
    failed = await runs.get(tx, organization, incident.sample_run_ids[0])
    text_of = skyvern_versions.text_of
    return incident, await text_of(tx, organization, good), await text_of(tx, organization, failed)
