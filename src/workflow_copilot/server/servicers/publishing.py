"""The RPCs of WorkflowService that talk to Skyvern."""

from workflow_copilot.caller import Caller
from workflow_copilot.catalog.copies import Linker
from workflow_copilot.catalog.publisher import Publisher
from workflow_copilot.catalog.sending import Sender
from workflow_copilot.errors import invalid, too_large
from workflow_copilot.resources import Resources
from workflow_copilot.server import access, fields
from workflow_copilot.v1 import workflow_pb2 as pb


class PublishingService:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    async def ImportWorkflow(self, request: pb.ImportWorkflowRequest, caller: Caller) -> pb.ImportWorkflowResponse:
        fields.required("skyvern_workflow_id", request.skyvern_workflow_id)
        fields.note(request.note)
        fields.workflow_text("yaml", request.yaml, self._resources.settings)
        await Sender(self._resources, caller.organization).settle_all()
        return await Linker(self._resources, caller).import_workflow(request)

    async def LinkWorkflow(self, request: pb.LinkWorkflowRequest, caller: Caller) -> pb.LinkWorkflowResponse:
        workflow_id = fields.required("workflow_id", request.workflow_id)
        skyvern_id = fields.required("skyvern_workflow_id", request.skyvern_workflow_id)
        return pb.LinkWorkflowResponse(workflow=await Linker(self._resources, caller).link(workflow_id, skyvern_id))

    async def PublishWorkflow(self, request: pb.PublishWorkflowRequest, caller: Caller) -> pb.PublishWorkflowResponse:
        access.authorize_for_real(caller.scope, "PublishWorkflow", request.validate_only)
        fields.workflow_text("yaml", request.yaml, self._resources.settings)
        fields.check_ids(request.seen)
        if not request.HasField("yaml"):
            fields.required("workflow_id", request.workflow_id)
        elif not (request.validate_only or request.HasField("seen")):
            raise invalid("yaml", "needs `seen`, which says what it was made from, or validate_only")
        if (size := len(request.cases_yaml.encode())) > (limit := self._resources.settings.max_workflow_bytes):
            raise too_large("cases_yaml", size, limit, "bytes")
        fields.note(request.note)
        return await Publisher(self._resources, caller).publish(request)
