"""Serves WorkflowService: stored workflows, their versions and cases, and importing and publishing them."""

from collections.abc import Sequence
from typing import get_args

from workflow_copilot.caller import Caller
from workflow_copilot.catalog.copies import Linker
from workflow_copilot.catalog.publisher import Publisher
from workflow_copilot.catalog.sending import Sender
from workflow_copilot.catalog.workflows import IdName, StoredWorkflows
from workflow_copilot.errors import invalid, too_large
from workflow_copilot.incidents import review
from workflow_copilot.proof.cases import page_files, saved
from workflow_copilot.resources import Resources
from workflow_copilot.server import access, fields
from workflow_copilot.v1 import cases_pb2
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.workflow.simulation.cases.page_names import PAGES_NAME, PAGES_SUFFIX


def _pages(field: str, files: Sequence[cases_pb2.CasePages]) -> dict[str, bytes]:
    """Check a request's files of pages, and return them by name. A mistake inside a file makes its case invalid."""
    if not page_files.fit([len(file.content) for file in files]):
        raise invalid(field, f"is over the limit of {page_files.LIMITS}")
    for file in files:
        if not PAGES_NAME.fullmatch(file.name):
            raise invalid(f"{field}.name", f'must be a file\'s name with no folder, and end in "{PAGES_SUFFIX}"')
        if not file.content:
            raise invalid(f"{field}.content", "is required; to keep a stored file, leave it out")
        if len(file.content) > page_files.MAX_PACKED_BYTES:
            raise too_large(f"{field}.content", len(file.content), page_files.MAX_PACKED_BYTES, "bytes")
    return {file.name: file.content for file in files}


class WorkflowService:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._settings = resources.settings
        self._workflows = StoredWorkflows(resources)

    async def CreateWorkflow(self, request: pb.CreateWorkflowRequest, caller: Caller) -> pb.CreateWorkflowResponse:
        yaml = fields.workflow_text("yaml", request.yaml, self._settings)
        workflow = await self._workflows.create(caller, yaml, fields.note(request.note), request.external_id)
        return pb.CreateWorkflowResponse(workflow=workflow)

    async def GetWorkflow(self, request: pb.GetWorkflowRequest, caller: Caller) -> pb.GetWorkflowResponse:
        given = [name for name in get_args(IdName) if getattr(request, name)]
        if len(given) != 1:
            raise invalid("workflow_id", "or external_id or skyvern_workflow_id is needed, but only one of them")
        workflow = await self._workflows.get(caller, given[0], getattr(request, given[0]), request.version)
        return pb.GetWorkflowResponse(workflow=workflow)

    async def UpdateWorkflow(self, request: pb.UpdateWorkflowRequest, caller: Caller) -> pb.UpdateWorkflowResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        if not request.yaml and not request.allow_empty:
            raise invalid("yaml", "is empty; to blank the workflow, set allow_empty")
        yaml, note = fields.workflow_text("yaml", request.yaml, self._settings), fields.note(request.note)
        workflow = await self._workflows.update(caller, workflow_id, request.base_version, yaml, note)
        return pb.UpdateWorkflowResponse(workflow=workflow)

    async def ListWorkflows(self, request: pb.ListWorkflowsRequest, caller: Caller) -> pb.ListWorkflowsResponse:
        since = fields.micros(request, "changed_since") or 0
        found, token = await self._workflows.list_latest(caller, since, fields.page(request))
        return pb.ListWorkflowsResponse(workflows=found, next_page_token=token)

    async def ListWorkflowVersions(
        self, request: pb.ListWorkflowVersionsRequest, caller: Caller
    ) -> pb.ListWorkflowVersionsResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        found, token = await self._workflows.list_versions(caller, workflow_id, fields.page(request))
        return pb.ListWorkflowVersionsResponse(versions=found, next_page_token=token)

    async def RestoreWorkflowVersion(
        self, request: pb.RestoreWorkflowVersionRequest, caller: Caller
    ) -> pb.RestoreWorkflowVersionResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        if not request.version:
            raise invalid("version", "is needed")
        note = fields.note(request.note)
        workflow = await self._workflows.restore(caller, workflow_id, request.base_version, request.version, note)
        return pb.RestoreWorkflowVersionResponse(workflow=workflow)

    async def GetCases(self, request: cases_pb2.GetCasesRequest, caller: Caller) -> cases_pb2.GetCasesResponse:
        saved_cases, name = self._cases_of(request.workflow_id, caller), request.pages_name
        cases = await saved_cases.get()
        pages = await saved_cases.get_pages(name) if PAGES_NAME.fullmatch(name) else b""
        return cases_pb2.GetCasesResponse(cases=cases, pages=pages)

    async def UpdateCases(self, request: cases_pb2.UpdateCasesRequest, caller: Caller) -> cases_pb2.UpdateCasesResponse:
        if not request.yaml and not request.allow_empty:
            raise invalid("yaml", "is empty; to erase the cases, set allow_empty")
        fields.within_bytes("yaml", request.yaml, saved.MAX_BYTES)
        saved_cases, pages = self._cases_of(request.workflow_id, caller), _pages("pages", request.pages)
        return await saved_cases.update(
            request.base_revision, request.yaml, pages, caller.author, from_file=request.from_file
        )

    def _cases_of(self, workflow_id: str, caller: Caller) -> saved.WorkflowCases:
        return saved.WorkflowCases(self._resources, caller.org, fields.required("workflow_id", workflow_id))

    async def DeleteWorkflow(self, request: pb.DeleteWorkflowRequest, caller: Caller) -> pb.DeleteWorkflowResponse:
        await self._workflows.delete(caller, fields.required("workflow_id", request.workflow_id), request.base_version)
        return pb.DeleteWorkflowResponse()

    async def ImportWorkflow(self, request: pb.ImportWorkflowRequest, caller: Caller) -> pb.ImportWorkflowResponse:
        fields.required("skyvern_workflow_id", request.skyvern_workflow_id)
        fields.note(request.note)
        fields.workflow_text("yaml", request.yaml, self._settings)
        await Sender(self._resources, caller.organization).settle_all()
        response = await Linker(self._resources, caller).import_workflow(request)
        await review.review_due(self._resources, caller.org)
        return response

    async def LinkWorkflow(self, request: pb.LinkWorkflowRequest, caller: Caller) -> pb.LinkWorkflowResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        skyvern_id = fields.required("skyvern_workflow_id", request.skyvern_workflow_id)
        return pb.LinkWorkflowResponse(workflow=await Linker(self._resources, caller).link(workflow_id, skyvern_id))

    async def PublishWorkflow(self, request: pb.PublishWorkflowRequest, caller: Caller) -> pb.PublishWorkflowResponse:
        access.authorize_publishing(caller.scope, "PublishWorkflow", request.validate_only)
        fields.workflow_text("yaml", request.yaml, self._settings)
        fields.check_ids(request.seen)
        if not request.HasField("yaml"):
            fields.required("workflow_id", request.workflow_id)
        elif not (request.validate_only or request.HasField("seen")):
            raise invalid("yaml", "needs `seen`, which says what it was made from, or validate_only")
        fields.workflow_text("cases_yaml", request.cases_yaml, self._settings)
        _pages("cases_pages", request.cases_pages)
        fields.note(request.note)
        response = await Publisher(self._resources, caller).publish(request)
        await review.review_due(self._resources, caller.org)
        return response
