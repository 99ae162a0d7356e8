"""A turn's draft, which is the copy of the workflow that the turn edits.

A draft is made of up to three texts. The base is what the user was looking at. The inherited text is that of the chat's
pending proposal, if the turn builds on one. The edited text is what this turn has made of either.

`Draft` holds those texts and is saved in the checkpoint. `DraftChecker` holds what workers have found out about them,
which is not saved, since it can be worked out again.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence

from google.protobuf.json_format import MessageToDict
from pydantic import BaseModel

from workflow_copilot.copilot import draft_jobs
from workflow_copilot.json_input import Json
from workflow_copilot.proof.cases.saved import RebasedCases, WorkflowCases, with_renames
from workflow_copilot.proof.prover import replay_runs
from workflow_copilot.proof.savings import find_saving
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern.partial_tests import Reach
from workflow_copilot.v1.proposal_pb2 import HoldReason, PartialTest, Proposal, Saving
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.workflow import Diagnostic, Repair, WorkflowText, new_errors
from workflow_copilot.workflow.simulation.cases.nodes import CaseError


class Base(BaseModel, extra="allow"):
    """The workflow text that the user was looking at when they sent their message."""

    workflow_id: str
    version: int
    yaml: str
    unsaved: bool
    """Whether the text differs from the one that is stored as that version."""


class StoredRepair(BaseModel, extra="allow", from_attributes=True):
    """An automatic repair that is part of the draft, and that its proposal must therefore report."""

    rule: str
    message: str
    guessed: bool
    line: int = 0
    block_label: str = ""
    inherited: bool = False
    """Whether the repair came with the pending proposal that the turn builds on."""


class Failure(BaseModel, extra="allow"):
    """Why an edit or a test run failed."""

    error: str = ""
    block_label: str = ""


class TestResult(BaseModel, extra="allow"):
    """The result of running one text on Skyvern. `run_id` is empty if Skyvern refused to save the text."""

    run_id: str
    failure: Failure | None
    partial: Json | None = None
    """If the test left something out, its PartialTest in the form that `MessageToDict` gives."""
    reach: Reach | None = None


class Draft(BaseModel):
    """The part of a checkpoint that holds the draft's texts, its new cases, its repairs and its test results."""

    base: Base
    inherited_yaml: str | None = None
    """The text of the pending proposal that the turn builds on, or None if it builds on none."""
    inherited_test_failure: str = ""
    inherited_cases: str = ""
    """The cases that the pending proposal adds, as a cases file."""
    inherited_incident_id: str = ""
    inherits_drafted_fix: bool = False
    """Whether the pending proposal stems from a turn that the service started by itself, to fix an incident."""
    outdated_proposal_id: str = ""
    """The pending proposal, if the turn cannot build on it because the user's text has changed since."""
    edited_yaml: str | None = None
    offered_cases: str | None = None
    """The cases that the model offered in this turn, as a cases file. They replace the inherited ones."""
    repairs: list[StoredRepair] = []
    tests: dict[str, TestResult] = {}
    """The results of this turn's test runs, by the hash of the text that ran."""

    @property
    def starting_text(self) -> str:
        return self.base.yaml if self.inherited_yaml is None else self.inherited_yaml

    @property
    def text(self) -> str:
        return self.starting_text if self.edited_yaml is None else self.edited_yaml

    @property
    def is_edited(self) -> bool:
        """Whether this turn has changed the text."""
        return self.text != self.starting_text

    @property
    def new_cases(self) -> str:
        """The cases that a proposal of this draft would add, as a cases file."""
        return self.inherited_cases if self.offered_cases is None else self.offered_cases

    @property
    def has_changed(self) -> bool:
        """Whether this turn has changed the text or the new cases."""
        return self.is_edited or self.new_cases != self.inherited_cases

    @property
    def test(self) -> TestResult | None:
        """The result of the test run of the present text, if it has had one."""
        return self.tests.get(text_hash(self.text)) if self.tests else None

    @property
    def test_failure(self) -> Failure | None:
        return test.failure if (test := self.test) else None

    @property
    def can_be_proposed_anyway(self) -> bool:
        """Whether the draft is edited and its test run failed, so that a user may ask to propose it regardless."""
        test = self.test
        return bool(test and test.failure and test.run_id) and self.is_edited and self.text != self.base.yaml

    def inherit(self, pending: Proposal) -> None:
        """Start from the chat's pending proposal instead of from the base."""
        self.inherited_yaml, self.inherited_test_failure = pending.workflow_yaml, pending.test_failure
        self.inherited_cases = pending.cases_change.added_yaml
        self._inherit_origin(pending)
        self.repairs = [StoredRepair.model_validate(repair) for repair in pending.repairs]
        for repair in self.repairs:
            repair.inherited = True

    def note_outdated(self, pending: Proposal) -> None:
        """Have the model shown what a pending proposal of another text changed, so that it can make that again."""
        self.outdated_proposal_id = pending.proposal_id
        self._inherit_origin(pending)  # Or a drafted fix could be auto-accepted by having it made again.

    def _inherit_origin(self, pending: Proposal) -> None:
        self.inherited_incident_id = pending.incident_id
        self.inherits_drafted_fix = HoldReason.HOLD_REASON_UNATTENDED in pending.hold_reasons

    def rebased(self, base: Base) -> "Draft":
        """Return a draft that starts from `base`, for use after the inherited proposal was accepted or rejected.

        This turn's edits are kept only if `base` is the same text that they were made to.
        """
        rebased = Draft(base=base, tests=self.tests)
        if base.yaml == self.starting_text:
            rebased.edited_yaml, rebased.offered_cases = self.edited_yaml, self.offered_cases
            rebased.repairs = [repair for repair in self.repairs if not repair.inherited]
        return rebased

    def edit(self, text: str, repairs: Sequence[Repair]) -> None:
        """Set the text to the result of an edit, and add the repairs that the edit needed."""
        self.edited_yaml = text
        self.repairs += [StoredRepair.model_validate(repair) for repair in repairs]

    def replace(self, text: str) -> None:
        """Set the text to a wholly new one, and forget the repairs that were made to the old one."""
        self.edited_yaml, self.repairs = text, []

    def has_passed(self, reach: Reach) -> bool:
        """Whether the present text has passed a full test, or a partial one with this reach."""
        return bool((test := self.test) and not test.failure and (not test.partial or test.reach == reach))

    def record_test(self, run_id: str, failure: Failure | None, partial: PartialTest | None, reach: Reach) -> None:
        """Keep the result of a test of the present text. An earlier failure stands if this test went round it."""
        earlier = self.test_failure
        if failure or not (earlier and partial and earlier.block_label not in partial.ran_block_labels):
            stored = MessageToDict(partial) if partial else None
            self.tests[text_hash(self.text)] = TestResult(run_id=run_id, failure=failure, partial=stored, reach=reach)


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class DraftChecker:
    """Has workers check a draft and replay it on past runs, and caches their results while the draft is unchanged."""

    def __init__(
        self, resources: Resources, organization: str, draft: Draft, early_check: Awaitable[draft_jobs.Checked] | None
    ) -> None:
        """`early_check` is a running check of the message's text, which was started before the turn to save time."""
        self.saved_cases = WorkflowCases(resources, organization, draft.base.workflow_id)
        self.why_cases_left_out = ""
        """Why the last call of `cases` left the new cases out, if it did."""
        self._resources = resources
        self._organization = organization
        self._draft = draft
        self._early_check = early_check
        self._checked: draft_jobs.Checked | None = None
        self._old_diagnostics: Sequence[Diagnostic] | None = None
        self._rebased: tuple[tuple[str, str, str], RebasedCases] | None = None
        self._replayed: tuple[tuple[str, RebasedCases], ReplayReport] | None = None
        self._saving: tuple[tuple[str, ReplayReport], Saving | None] | None = None

    def _for_worker(self, text: str) -> WorkflowText:
        return self._resources.text(self._organization, text)

    async def checked(self) -> draft_jobs.Checked:
        """Return the diagnostics and the masked form of the present text."""
        if self._early_check:
            early_check, self._early_check = self._early_check, None
            self.remember(await early_check)
        if self._checked and self._checked.text == self._draft.text:
            return self._checked
        return self.remember(await self._resources.workers.run(draft_jobs.check, self._for_worker(self._draft.text)))

    def remember(self, checked: draft_jobs.Checked) -> draft_jobs.Checked:
        """Cache the check of a text, so that no worker checks it again, and return it."""
        self._checked = checked
        if checked.text == self._draft.starting_text and not checked.errors:
            self._old_diagnostics = checked.diagnostics
        return checked

    async def old_diagnostics(self) -> Sequence[Diagnostic]:
        """Return the errors and warnings that the workflow had before this turn."""
        if self._old_diagnostics is None:
            start = self._for_worker(self._draft.starting_text)
            self._old_diagnostics = await self._resources.workers.run(draft_jobs.old_diagnostics, start)
        return self._old_diagnostics

    async def own_errors(self) -> list[Diagnostic]:
        """Return the errors that this turn has added to the draft."""
        errors = (await self.checked()).errors if self._draft.is_edited else ()
        return new_errors(await self.old_diagnostics(), errors) if errors else []

    async def cases(self) -> RebasedCases:
        """Return the workflow's cases as they would be if the draft were accepted.

        The draft's new cases are left out if they conflict with the saved ones, which may have changed meanwhile.
        """
        draft, self.why_cases_left_out = self._draft, ""
        if draft.new_cases:
            texts = map(self._for_worker, (draft.starting_text, draft.text))
            try:  # The cases may have been offered before a block or a parameter was renamed.
                return await self.cases_with(await self._resources.workers.run(with_renames, draft.new_cases, *texts))
            except CaseError as error:
                self.why_cases_left_out = error.message
        return await self.cases_with("")

    async def cases_with(self, added_yaml: str) -> RebasedCases:
        """Return the saved cases, updated for the draft's renames, plus those in `added_yaml`. Raises CaseError."""
        texts = self._draft.base.yaml, self._draft.text, added_yaml
        if self._rebased is None or self._rebased[0] != texts or await self.saved_cases.is_outdated(self._rebased[1]):
            self._rebased = texts, await self.saved_cases.rebase(*texts)
        return self._rebased[1]

    async def replay(self, cases: RebasedCases, incident_id: str, on_begin: Callable[[], None]) -> ReplayReport:
        """Replay the workflow's stored runs on the draft, and run `cases`. The latest report is cached."""
        base, text = self._draft.base, self._draft.text
        if self._replayed is None or self._replayed[0] != (text, cases):
            report = await replay_runs(
                self._resources, self._organization, base.workflow_id, text, base.yaml, on_begin, cases, incident_id
            )
            self._replayed = (text, cases), report
        return self._replayed[1]

    async def saving(self, replay: ReplayReport) -> Saving | None:
        """Return what the draft saves, if it replaces model-driven blocks with code. The latest answer is cached."""
        base, text = self._draft.base, self._draft.text
        if self._saving is None or self._saving[0] != (text, replay):
            found = await find_saving(self._resources, self._organization, base.workflow_id, base.yaml, text, replay)
            self._saving = (text, replay), found
        return self._saving[1]
