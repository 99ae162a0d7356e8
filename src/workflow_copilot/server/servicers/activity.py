"""Serves ActivityService: runs, their explanations and replay, sync, and incidents."""

from collections.abc import AsyncIterator

from workflow_copilot.caller import Caller
from workflow_copilot.errors import invalid
from workflow_copilot.incidents.reruns.batch import rerun_incident
from workflow_copilot.incidents.service import Incidents
from workflow_copilot.proof.cases import page_files
from workflow_copilot.proof.prover import replay_runs
from workflow_copilot.resources import Resources
from workflow_copilot.runs import chains, repository
from workflow_copilot.runs.costs.report import cost_report
from workflow_copilot.runs.explain.explainer import Explainer, backfill
from workflow_copilot.runs.explain.status import disabled, of_wrong_data
from workflow_copilot.runs.record import LISTED_CHARS, shrink
from workflow_copilot.server import fields
from workflow_copilot.server.redaction import SCOPES_THAT_SEE_SECRETS
from workflow_copilot.text import clip
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES

ANSWER_BYTES = (4 << 20) - 16
"""The largest run that a response may hold. With the response around it, this is what a client accepts by default."""


def _visible_run(run: pb.Run, caller: Caller) -> pb.Run:
    """Clear the passwords that the run typed, and its explanation if the organization has explanations off."""
    run.ClearField("typed_passwords")
    if not caller.organization.activity_status:
        run.ClearField("activity_status")
    elif run.anomalies:
        run.activity_status.CopyFrom(of_wrong_data(run))
    return run


def _visible_incident(incident: pb.Incident, caller: Caller) -> pb.Incident:
    """Clear the incident's explanation if the organization has explanations off."""
    if not caller.organization.activity_status:
        incident.ClearField("explanation")
    return incident


async def _stream_of_one(
    message: pb.BackfillActivityStatusesResponse,
) -> AsyncIterator[pb.BackfillActivityStatusesResponse]:
    yield message


class ActivityService:
    def __init__(self, resources: Resources, explainer: Explainer, incidents: Incidents) -> None:
        self._resources = resources
        self._explainer = explainer
        self._incidents = incidents

    async def RecordRun(self, request: pb.RecordRunRequest, caller: Caller) -> pb.RecordRunResponse:
        if not request.HasField("run"):
            raise invalid("run", "is required")
        await repository.record(self._resources, caller.organization, request.run)
        return pb.RecordRunResponse(run=await self._run(caller, request.run.run_id))

    async def GetRun(self, request: pb.GetRunRequest, caller: Caller) -> pb.GetRunResponse:
        run = await self._run(caller, fields.required("run_id", request.run_id))
        if not (request.with_pages and any(block.block_type in BROWSER_TYPES for block in run.blocks)):
            return pb.GetRunResponse(run=run)
        if caller.scope not in SCOPES_THAT_SEE_SECRETS:
            return pb.GetRunResponse(run=run, why_no_pages="a key with the read scope may not see pages")
        (kept,) = await chains.get(self._resources, caller.organization, [run.run_id], page_files.FETCH_SECONDS)
        ran = await repository.text_that_ran(self._resources, caller.organization, run) if kept.packed else ""
        return pb.GetRunResponse(run=run, pages=kept.packed, why_no_pages=kept.why_none, workflow_yaml=ran)

    async def _run(self, caller: Caller, run_id: str) -> pb.Run:
        run = _visible_run(await repository.get(self._resources, caller.organization, run_id), caller)
        return run if run.ByteSize() <= ANSWER_BYTES else await self._resources.workers.run(shrink, run, ANSWER_BYTES)

    async def ListRuns(self, request: pb.ListRunsRequest, caller: Caller) -> pb.ListRunsResponse:
        if request.status not in pb.RunStatus.values():
            raise invalid("status", f"is {request.status}, which is not a RunStatus")
        since, until = fields.micros(request, "since"), fields.micros(request, "until")
        if since is not None and until is not None and until < since:
            raise invalid("until", "is before since")
        wanted = repository.RunFilter(request.workflow_id, request.status, request.incident_id, since, until)
        found, token = await repository.list_headers(self._resources, caller.organization, wanted, fields.page(request))
        for run in found:
            if len(run.error) > LISTED_CHARS:
                run.error, run.shortened = clip(run.error, LISTED_CHARS), True
        return pb.ListRunsResponse(runs=[_visible_run(run, caller) for run in found], next_page_token=token)

    async def DeleteRun(self, request: pb.DeleteRunRequest, caller: Caller) -> pb.DeleteRunResponse:
        await repository.delete(self._resources, caller, fields.required("run_id", request.run_id))
        return pb.DeleteRunResponse()

    async def ReplayRuns(self, request: pb.ReplayRunsRequest, caller: Caller) -> pb.ReplayRunsResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        text = fields.workflow_text("workflow_yaml", request.workflow_yaml, self._resources.settings)
        text, masked = fields.required("workflow_yaml", text), caller.scope not in SCOPES_THAT_SEE_SECRETS
        report = await replay_runs(self._resources, caller.org, workflow_id, text, masked=masked)
        return pb.ReplayRunsResponse(report=report)

    async def GetCosts(self, request: pb.GetCostsRequest, caller: Caller) -> pb.GetCostsResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        text = fields.workflow_text("workflow_yaml", request.workflow_yaml, self._resources.settings)
        report = await cost_report(self._resources, caller.organization, workflow_id, text)
        if text and not report.blocks:
            raise invalid("workflow_yaml", "has no blocks, or cannot be read as a workflow; `check` says why")
        return pb.GetCostsResponse(report=report)

    async def GenerateActivityStatus(
        self, request: pb.GenerateActivityStatusRequest, caller: Caller
    ) -> pb.GenerateActivityStatusResponse:
        organization = caller.organization
        if not (request.run_id or request.HasField("run")):
            raise invalid("subject", "is required: give run_id or run")
        if not (organization.activity_status or request.override_disabled):
            return pb.GenerateActivityStatusResponse(activity_status=disabled())
        if request.run_id:
            status, cached = await self._explainer.explain_stored(organization, request.run_id, force=request.force)
        else:
            status, cached = await self._explainer.explain_given(organization, request.run, force=request.force)
        return pb.GenerateActivityStatusResponse(activity_status=status, cached=cached)

    def BackfillActivityStatuses(
        self, request: pb.BackfillActivityStatusesRequest, caller: Caller
    ) -> AsyncIterator[pb.BackfillActivityStatusesResponse]:
        if not (caller.organization.activity_status or request.override_disabled):
            return _stream_of_one(pb.BackfillActivityStatusesResponse(activity_status=disabled()))
        return backfill(self._resources, self._explainer, caller.organization, request)

    async def SyncRuns(self, request: pb.SyncRunsRequest, caller: Caller) -> pb.SyncRunsResponse:
        return await self._incidents.sync(caller, request.explain)

    async def ListIncidents(self, request: pb.ListIncidentsRequest, caller: Caller) -> pb.ListIncidentsResponse:
        if request.state not in pb.IncidentState.values():
            raise invalid("state", f"is {request.state}, which is not an IncidentState")
        response = await self._incidents.list_recent(caller, request.workflow_id, request.state, fields.page(request))
        for incident in response.incidents:
            _visible_incident(incident, caller)
        return response

    async def GetIncident(self, request: pb.GetIncidentRequest, caller: Caller) -> pb.GetIncidentResponse:
        incident = await self._incidents.get(caller, fields.required("incident_id", request.incident_id))
        return pb.GetIncidentResponse(incident=_visible_incident(incident, caller))

    async def UpdateIncident(self, request: pb.UpdateIncidentRequest, caller: Caller) -> pb.UpdateIncidentResponse:
        incident_id = fields.required("incident_id", request.incident_id)
        if request.accept_data:
            if request.state not in (pb.INCIDENT_STATE_UNSPECIFIED, pb.INCIDENT_STATE_RESOLVED):
                raise invalid("state", "must be RESOLVED or unset, since accept_data resolves the incident")
            incident = await self._incidents.accept_data(caller, incident_id)
        elif request.state in pb.IncidentState.values()[1:]:
            incident = await self._incidents.set_state(caller, incident_id, request.state)
        else:
            raise invalid("state", f"must be one of {', '.join(pb.IncidentState.keys()[1:])}")
        return pb.UpdateIncidentResponse(incident=_visible_incident(incident, caller))

    async def RerunIncident(self, request: pb.RerunIncidentRequest, caller: Caller) -> pb.RerunIncidentResponse:
        fields.required("incident_id", request.incident_id)
        return await rerun_incident(self._resources, caller, request)
