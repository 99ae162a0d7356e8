"""Lists and reads the workflows of an organization's Skyvern account, without storing them."""

from dataclasses import dataclass

from workflow_copilot.caller import Caller
from workflow_copilot.catalog.copies import find_linked, no_such_copy_error, read_copy
from workflow_copilot.catalog.sending import Sender
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection
from workflow_copilot.skyvern.client import WORKFLOWS_A_PAGE
from workflow_copilot.store import Tx, paging, workflows
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.text import one_line
from workflow_copilot.v1.account_pb2 import SkyvernWorkflow
from workflow_copilot.v1.errors_pb2 import ErrorReason

# These statuses mark test runs, Skyvern's own tasks, and documents that it has not yet turned into workflows.
_NOT_LISTED = ("auto_generated", "importing", "import_failed")


@dataclass(frozen=True)
class Account:
    """The caller's Skyvern account, for the length of one call."""

    resources: Resources
    caller: Caller

    async def list_workflows(self, page_token: str, with_yaml: bool) -> tuple[list[SkyvernWorkflow], str]:
        (number,) = PageRequest(token=page_token).cursor(1)
        if number < 1:
            raise invalid("page_token", "is not a token from this list")
        if number == 1:  # Record any push that was cut short, before the next push reads this list.
            await Sender(self.resources, self.caller.organization).settle_all()
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            answers = await skyvern.list_workflows(number)
        found = [await self._describe(answer) for answer in answers if answer.get("status") not in _NOT_LISTED]
        if not with_yaml:
            for workflow in found:
                workflow.ClearField("yaml")
        return found, paging.token(number + 1) if len(answers) >= WORKFLOWS_A_PAGE else ""

    async def get_workflow(self, skyvern_id: str, version: int) -> SkyvernWorkflow:
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            answer = await skyvern.get_workflow(skyvern_id, version)
        if answer is None:
            raise no_such_copy_error(skyvern_id, f" with a version {version}" if version else "")
        return await self._describe(answer)

    async def _describe(self, answer: Json) -> SkyvernWorkflow:
        """Describe one of Skyvern's workflows. One that cannot be read gets a `problem`, and does not fail the call."""
        workflow = SkyvernWorkflow(title=one_line(str(answer.get("title") or ""), 200))
        skyvern_id = workflow.revision.skyvern_workflow_id = one_line(answer["workflow_permanent_id"], 200)
        workflow.MergeFrom(await self.resources.database.read(_stored_side, self.caller.org, skyvern_id))
        try:
            copy = await read_copy(self.resources, answer)
        except ServiceError as error:
            if error.reason != ErrorReason.ERROR_REASON_SKYVERN_REFUSED:
                raise
            workflow.problem = error.message
            return workflow
        workflow.revision.skyvern_version = copy.version
        if (size := len(copy.yaml.encode())) > (limit := self.resources.settings.max_workflow_bytes):
            workflow.problem = f"Skyvern's copy is {size:,} bytes of YAML, over the limit of {limit:,}"
        else:
            workflow.yaml, workflow.revision.skyvern_digest = copy.yaml, copy.digest
        return workflow


async def _stored_side(tx: Tx, organization: str, skyvern_id: str) -> SkyvernWorkflow:
    """Return a SkyvernWorkflow with only the fields that come from our database, such as the linked workflow."""
    if (stored := await find_linked(tx, organization, skyvern_id)) is None:
        return SkyvernWorkflow()
    stored.ClearField("yaml")
    return SkyvernWorkflow(stored=stored, has_accepted_change=bool(await workflows.accepted_unpublished(tx, stored)))
