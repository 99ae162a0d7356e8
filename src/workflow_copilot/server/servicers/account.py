"""Serves AccountService: the workflows in an organization's Skyvern account, their releases, and rollback."""

from workflow_copilot.caller import Caller
from workflow_copilot.catalog.account import Account
from workflow_copilot.catalog.releases import Releases
from workflow_copilot.errors import invalid
from workflow_copilot.incidents import review
from workflow_copilot.resources import Resources
from workflow_copilot.server import access, fields
from workflow_copilot.v1 import account_pb2 as pb


class AccountService:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    async def ListSkyvernWorkflows(
        self, request: pb.ListSkyvernWorkflowsRequest, caller: Caller
    ) -> pb.ListSkyvernWorkflowsResponse:
        found, token = await Account(self._resources, caller).list_workflows(request.page_token, request.with_yaml)
        return pb.ListSkyvernWorkflowsResponse(workflows=found, next_page_token=token)

    async def GetSkyvernWorkflow(
        self, request: pb.GetSkyvernWorkflowRequest, caller: Caller
    ) -> pb.GetSkyvernWorkflowResponse:
        skyvern_id = fields.required("skyvern_workflow_id", request.skyvern_workflow_id)
        workflow = await Account(self._resources, caller).get_workflow(skyvern_id, request.skyvern_version)
        return pb.GetSkyvernWorkflowResponse(workflow=workflow)

    async def ListReleases(self, request: pb.ListReleasesRequest, caller: Caller) -> pb.ListReleasesResponse:
        if bool(request.workflow_id) == bool(request.skyvern_workflow_id):
            raise invalid("workflow_id", "or skyvern_workflow_id is needed, but only one of them")
        releases = Releases(self._resources, caller)
        found, token = await releases.history(request.workflow_id, request.skyvern_workflow_id, fields.page(request))
        return pb.ListReleasesResponse(releases=found, next_page_token=token)

    async def RollBackWorkflow(
        self, request: pb.RollBackWorkflowRequest, caller: Caller
    ) -> pb.RollBackWorkflowResponse:
        access.authorize_publishing(caller.scope, "RollBackWorkflow", request.validate_only)
        fields.required("workflow_id", request.workflow_id)
        fields.note(request.note)
        fields.check_ids(request.seen)
        response = await Releases(self._resources, caller).roll_back(request)
        await review.review_due(self._resources, caller.org)
        return response
