"""The part of ActivityService that syncs runs and keeps incidents."""

from workflow_copilot.caller import Caller
from workflow_copilot.errors import invalid
from workflow_copilot.incidents.service import Incidents
from workflow_copilot.server import fields
from workflow_copilot.v1 import activity_pb2 as pb


def _as_allowed(incident: pb.Incident, caller: Caller) -> pb.Incident:
    if not caller.organization.activity_status:
        incident.ClearField("explanation")
    return incident


class IncidentService:
    def __init__(self, incidents: Incidents) -> None:
        self._incidents = incidents

    async def SyncRuns(self, request: pb.SyncRunsRequest, caller: Caller) -> pb.SyncRunsResponse:
        return await self._incidents.sync(caller, request.explain)

    async def ListIncidents(self, request: pb.ListIncidentsRequest, caller: Caller) -> pb.ListIncidentsResponse:
        if request.state not in pb.IncidentState.values():
            raise invalid("state", f"is {request.state}, which is not an IncidentState")
        response = await self._incidents.list_recent(caller, request.workflow_id, request.state, fields.page(request))
        for incident in response.incidents:
            _as_allowed(incident, caller)
        return response

    async def GetIncident(self, request: pb.GetIncidentRequest, caller: Caller) -> pb.GetIncidentResponse:
        incident = await self._incidents.get(caller, fields.required("incident_id", request.incident_id))
        return pb.GetIncidentResponse(incident=_as_allowed(incident, caller))

    async def UpdateIncident(self, request: pb.UpdateIncidentRequest, caller: Caller) -> pb.UpdateIncidentResponse:
        incident_id = fields.required("incident_id", request.incident_id)
        if request.state not in pb.IncidentState.values()[1:]:
            raise invalid("state", f"must be one of {', '.join(pb.IncidentState.keys()[1:])}")
        incident = await self._incidents.set_state(caller, incident_id, request.state)
        return pb.UpdateIncidentResponse(incident=_as_allowed(incident, caller))
