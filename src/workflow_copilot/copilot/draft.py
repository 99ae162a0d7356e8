"""A turn's draft: the checkpoint holds its text, and this holds what is known of it.

The workflow's cases as they would be with a turn's draft.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Concatenate

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.copilot.checkpoint import Checkpoint, StoredRepair
from workflow_copilot.proof.cases.saved import RebasedCases, WorkflowCases, with_renames
from workflow_copilot.resources import Resources
from workflow_copilot.store.database import P, T
from workflow_copilot.workflow import Diagnostic, WorkflowText, new_errors
from workflow_copilot.workflow.simulation.cases.reading import CaseError


class Draft:
    def __init__(self, resources: Resources, organization: str, checkpoint: Checkpoint) -> None:
        self._resources = resources
        self._organization = organization
        self._checkpoint = checkpoint
        self._checked: draft_jobs.Checked | None = None
        self._old: Sequence[Diagnostic] | None = None
        self.early_check: Awaitable[draft_jobs.Checked] | None = None
        """Of the text that came with the message. It began while the turn was being stored."""

    @property
    def text(self) -> WorkflowText:
        """To be given to a worker. Reading it here would hold up the event loop."""
        return self._resources.text(self._organization, self._checkpoint.draft)

    async def work(self, task: Callable[Concatenate[WorkflowText, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Have a worker apply a pure function to the draft."""
        return await self._resources.workers.run(task, self.text, *args, **kwargs)

    async def checked(self) -> draft_jobs.Checked:
        if self._checked is None or self._checked.text != self._checkpoint.draft:
            self._checked = await self._check()
            if self._checkpoint.draft == self._checkpoint.starting_draft and not self._checked.errors:
                self._old = self._checked.diagnostics
        return self._checked

    async def _check(self) -> draft_jobs.Checked:
        early, self.early_check = self.early_check, None
        if early and (checked := await early).text == self._checkpoint.draft:
            return checked
        return await self.work(draft_jobs.check)

    async def old_diagnostics(self) -> Sequence[Diagnostic]:
        if self._old is None:
            start = self._resources.text(self._organization, self._checkpoint.starting_draft)
            self._old = await self._resources.workers.run(draft_jobs.old_diagnostics, start)
        return self._old

    async def own_errors(self) -> list[Diagnostic]:
        """The errors that are of this turn's making."""
        if self._checkpoint.draft == self._checkpoint.starting_draft:
            return []
        errors = (await self.checked()).errors
        return new_errors(await self.old_diagnostics(), errors) if errors else []

    def adopt(self, result: draft_jobs.Edited) -> None:
        self._checkpoint.edited_yaml = result.draft.text
        self._checkpoint.repairs += [
            StoredRepair.model_validate(repair, from_attributes=True) for repair in result.repairs
        ]
        self._checked = result.draft


class DraftCases:
    def __init__(self, resources: Resources, organization: str, checkpoint: Checkpoint) -> None:
        self._resources = resources
        self._organization = organization
        self._checkpoint = checkpoint
        self.saved = WorkflowCases(resources, organization, checkpoint.base.workflow_id)
        self.left_out = ""
        """Why the new cases were left out when they were last rebased, if they were."""

    async def rebased(self) -> RebasedCases:
        """With the turn's new cases, unless the saved ones have since changed so that they no longer go in."""
        checkpoint, self.left_out = self._checkpoint, ""
        if not checkpoint.new_cases:
            return await self.rebase("")
        # They may have been offered before a rename.
        texts = (self._resources.text(self._organization, t) for t in (checkpoint.starting_draft, checkpoint.draft))
        try:
            return await self.rebase(await self._resources.workers.run(with_renames, checkpoint.new_cases, *texts))
        except CaseError as error:
            self.left_out = error.message
            return await self.rebase("")

    async def rebase(self, added_yaml: str) -> RebasedCases:
        """Raises CaseError."""
        return await self.saved.rebase(self._checkpoint.base.yaml, self._checkpoint.draft, added_yaml)
