"""WorkflowService, but for the RPCs that talk to Skyvern."""

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.server import fields
from workflow_copilot.store import Tx, workflows
from workflow_copilot.store.paging import Page
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.errors_pb2 import ErrorReason


def _origin(caller: Caller, note: str, source: pb.VersionSource.ValueType = pb.VERSION_SOURCE_WRITE) -> pb.Workflow:
    return pb.Workflow(actor=caller.actor, source=source, note=fields.short("note", note, fields.MAX_NOTE_CHARS))


async def _require_base(tx: Tx, caller: Caller, workflow_id: str, base_version: int) -> None:
    if not base_version:
        latest = await workflows.latest_version(tx, caller.org, workflow_id)
        raise invalid("base_version", f"is needed, so that newer work is never overwritten; the latest is {latest}")


class WorkflowService:
    def __init__(self, resources: Resources) -> None:
        self._settings = resources.settings
        self._database = resources.database

    async def CreateWorkflow(self, request: pb.CreateWorkflowRequest, caller: Caller) -> pb.CreateWorkflowResponse:
        yaml, origin = fields.workflow_text("yaml", request.yaml, self._settings), _origin(caller, request.note)
        workflow = await self._database.write(workflows.create, caller.org, yaml, origin, request.external_id)
        return pb.CreateWorkflowResponse(workflow=workflow)

    async def GetWorkflow(self, request: pb.GetWorkflowRequest, caller: Caller) -> pb.GetWorkflowResponse:
        given = [name for name in ("workflow_id", "external_id", "skyvern_workflow_id") if getattr(request, name)]
        if len(given) != 1:
            raise invalid("workflow_id", "or external_id or skyvern_workflow_id is needed, but only one of them")
        name, value = given[0], getattr(request, given[0])
        find = workflows.find_by_external_id if request.external_id else workflows.find_by_skyvern_id

        async def read(tx: Tx) -> pb.Workflow:
            workflow_id = request.workflow_id or await find(tx, caller.org, value)
            if not workflow_id:
                message = f"There is no workflow with the {name} {value!r}"
                raise ServiceError(ErrorReason.ERROR_REASON_WORKFLOW_NOT_FOUND, message, **{name: value})
            return await workflows.get(tx, caller.org, workflow_id, request.version)

        return pb.GetWorkflowResponse(workflow=await self._database.read(read))

    async def UpdateWorkflow(self, request: pb.UpdateWorkflowRequest, caller: Caller) -> pb.UpdateWorkflowResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        if not request.yaml and not request.allow_empty:
            raise invalid("yaml", "is empty; to blank the workflow, set allow_empty")
        yaml, origin = fields.workflow_text("yaml", request.yaml, self._settings), _origin(caller, request.note)

        async def write(tx: Tx) -> pb.Workflow:
            await _require_base(tx, caller, workflow_id, request.base_version)
            return await workflows.add_version(tx, caller.org, workflow_id, request.base_version, yaml, origin)

        return pb.UpdateWorkflowResponse(workflow=await self._database.write(write))

    async def ListWorkflows(self, request: pb.ListWorkflowsRequest, caller: Caller) -> pb.ListWorkflowsResponse:
        try:
            since = request.changed_since.ToMicroseconds()
        except ValueError:
            raise invalid("changed_since", "is not a valid time") from None
        page = Page(request.page_size, request.page_token)
        found, token = await self._database.read(workflows.list_latest, caller.org, since, page)
        return pb.ListWorkflowsResponse(workflows=found, next_page_token=token)

    async def ListWorkflowVersions(
        self, request: pb.ListWorkflowVersionsRequest, caller: Caller
    ) -> pb.ListWorkflowVersionsResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        page = Page(request.page_size, request.page_token)
        found, token = await self._database.read(workflows.list_versions, caller.org, workflow_id, page)
        return pb.ListWorkflowVersionsResponse(versions=found, next_page_token=token)

    async def RestoreWorkflowVersion(
        self, request: pb.RestoreWorkflowVersionRequest, caller: Caller
    ) -> pb.RestoreWorkflowVersionResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        if not request.version:
            raise invalid("version", "is needed")
        origin = _origin(caller, request.note or f"Restored version {request.version}", pb.VERSION_SOURCE_RESTORE)

        async def write(tx: Tx) -> pb.Workflow:
            earlier = await workflows.get(tx, caller.org, workflow_id, request.version)
            await _require_base(tx, caller, workflow_id, request.base_version)
            return await workflows.add_version(tx, caller.org, workflow_id, request.base_version, earlier.yaml, origin)

        return pb.RestoreWorkflowVersionResponse(workflow=await self._database.write(write))

    async def DeleteWorkflow(self, request: pb.DeleteWorkflowRequest, caller: Caller) -> pb.DeleteWorkflowResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        await self._database.write(workflows.delete, caller.org, workflow_id, request.base_version)
        await self._database.scrub()
        return pb.DeleteWorkflowResponse()
