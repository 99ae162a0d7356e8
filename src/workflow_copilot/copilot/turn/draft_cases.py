"""The workflow's cases as they would be with a turn's draft."""

from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.proof.cases.saved import Fitted, WorkflowCases, renamed
from workflow_copilot.resources import Resources
from workflow_copilot.workflow.simulation.cases.written import CaseError


class DraftCases:
    def __init__(self, resources: Resources, organization: str, checkpoint: Checkpoint) -> None:
        self._resources = resources
        self._organization = organization
        self._checkpoint = checkpoint
        self.saved = WorkflowCases(resources, organization, checkpoint.base.workflow_id)
        self.left_out = ""
        """Why the new cases were left out when they were last fitted, if they were."""

    async def fitted(self) -> Fitted:
        """With the turn's new cases, unless the saved ones have since changed so that they no longer go in."""
        checkpoint, self.left_out = self._checkpoint, ""
        if not checkpoint.new_cases:
            return await self.fit("")
        # They may have been offered before a rename.
        texts = (self._resources.text(self._organization, t) for t in (checkpoint.starting_draft, checkpoint.draft))
        try:
            return await self.fit(await self._resources.workers.run(renamed, checkpoint.new_cases, *texts))
        except CaseError as error:
            self.left_out = error.message
            return await self.fit("")

    async def fit(self, added_yaml: str) -> Fitted:
        """Raises CaseError."""
        return await self.saved.fit(self._checkpoint.base.yaml, self._checkpoint.draft, added_yaml)
