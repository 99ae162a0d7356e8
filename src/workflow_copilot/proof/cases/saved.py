"""A workflow's saved cases: storing them, fitting them to a changed text, and what they come to on it."""

from dataclasses import dataclass

from workflow_copilot.errors import invalid
from workflow_copilot.proof.cases import reports
from workflow_copilot.proof.cases.results import SuiteResult
from workflow_copilot.proof.cases.running import run_cases
from workflow_copilot.proof.cases.suite import Suite
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, cases, workflows
from workflow_copilot.v1.cases_pb2 import CaseResult, Cases, CasesChange
from workflow_copilot.workers import fairness
from workflow_copilot.workflow import Limits, WorkflowText
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.simulation.cases.editing import add_cases, cases_not_in, follow_renames
from workflow_copilot.workflow.simulation.cases.reading import CaseError

MAX_BYTES = 512 << 10
"""A proposal holds the cases beside two texts of the workflow, and must fit a client's default 4 MiB."""


@dataclass(frozen=True)
class Fitted:
    """The cases as they are for a base text, and as they would be for a text that was made from it."""

    base_text: str
    before: str
    change: CasesChange
    """Its yaml is there even if nothing changes."""


@dataclass(frozen=True)
class WorkflowCases:
    resources: Resources
    organization: str
    workflow_id: str

    async def get(self) -> Cases:
        latest = await self._latest_text()
        change = (await self.fit(latest, latest)).change
        saved = await self.resources.database.read(cases.get, self.organization, self.workflow_id)
        return Cases(yaml=change.yaml, revision=change.base_revision, matches_file=change.yaml == saved.file_yaml)

    async def update(self, base_revision: int, given: str, *, from_file: bool) -> tuple[Cases, list[CaseResult]]:
        """A text `from_file` replaces only the cases that it has, or that the file had before."""
        yaml = await self._with_those_it_never_had(given) if from_file else given

        async def write(tx: Tx) -> tuple[int, str]:
            revision = await cases.put(tx, self.organization, self.workflow_id, base_revision, yaml)
            if from_file or not yaml:
                await cases.set_file_yaml(tx, self.workflow_id, given)
            return revision, (await workflows.get(tx, self.organization, self.workflow_id)).yaml

        fairness.charge_to(self.organization, may_refuse=False)  # They are stored before their first job.
        revision, text = await self.resources.database.write(write)
        if not yaml:
            await self.resources.database.purge_deleted()
        results = await self.judge(text, Fitted(text, yaml, CasesChange(yaml=yaml)))
        return Cases(yaml=yaml, revision=revision, matches_file=from_file and yaml == given), reports.bounded(results)

    async def _with_those_it_never_had(self, file_yaml: str) -> str:
        saved = await self.resources.database.read(cases.get, self.organization, self.workflow_id)
        if saved.yaml == saved.file_yaml:
            return file_yaml
        limits, present = self.resources.settings.limits, (await self.get()).yaml
        try:
            return await self.resources.workers.run(_with_others, file_yaml, saved.file_yaml, present, limits)
        except CaseError as error:
            raise invalid("yaml", f"cannot take in the saved cases that it lacks: {error.message}") from None

    async def fit_given(self, base_text: str | None, text: str, yaml: str) -> Fitted:
        """Cases that were written for `text`, in place of the saved ones. With no `base_text`, they count as added."""
        before = ""
        if base_text is not None and yaml:
            before = await self.resources.workers.run(renamed, yaml, self._shelved(text), self._shelved(base_text))
        return Fitted(base_text or text, before, CasesChange(yaml=yaml))

    async def fit(self, base_text: str | None, text: str, added_yaml: str = "") -> Fitted:
        """`base_text` is by default the latest version. Raises CaseError if the added cases cannot go in."""
        saved = await self.resources.database.read(cases.get, self.organization, self.workflow_id)
        if not saved.yaml and not added_yaml:
            return Fitted(text, "", CasesChange(base_revision=saved.revision))
        base_text = await self._latest_text() if base_text is None else base_text
        texts = map(self._shelved, (saved.workflow_yaml, base_text, text))
        before, change = await self.resources.workers.run(_fit, saved.yaml, added_yaml, *texts)
        change.base_revision = saved.revision
        return Fitted(base_text, before, change)

    async def judge(self, text: str, fitted: Fitted) -> list[CaseResult]:
        after = await self.run(text, fitted.change.yaml)
        is_same = (text, fitted.change.yaml) == (fitted.base_text, fitted.before)
        return reports.compared(after if is_same else await self.run(fitted.base_text, fitted.before), after)

    async def run(self, text: str, cases_yaml: str) -> SuiteResult:
        if not cases_yaml:
            return SuiteResult()
        settings = self.resources.settings
        suite = Suite(self._shelved(text), self._shelved(cases_yaml), settings.simulate_code, is_confidential=True)
        return await run_cases(self.resources.workers, suite, seconds=settings.replay_seconds)

    async def _latest_text(self) -> str:
        return (await self.resources.database.read(workflows.get, self.organization, self.workflow_id)).yaml

    def _shelved(self, text: str) -> WorkflowText:
        return self.resources.text(self.organization, text)


def renamed(yaml: str, old: WorkflowText, new: WorkflowText) -> str:
    if not yaml or old.text == new.text:
        return yaml
    return follow_renames(yaml, old.workflow_or_empty, new.workflow_or_empty, new.limits)


def redacted_cases(fitted: Fitted) -> Fitted:
    """The same cases and base text, masked as a caller who may not see secrets is shown them."""
    base = Secrets(fitted.base_text)
    before, after = (base.redactor.redact(Secrets(yaml).masked) for yaml in (fitted.before, fitted.change.yaml))
    return Fitted(base.masked, before, CasesChange(yaml=after))


def _with_others(file_yaml: str, earlier_file_yaml: str, saved_yaml: str, limits: Limits) -> str:
    others = cases_not_in(saved_yaml, [file_yaml, earlier_file_yaml], limits)
    return _with_added(file_yaml, others, limits)


def _with_added(yaml: str, added_yaml: str, limits: Limits) -> str:
    """Raises CaseError."""
    if not added_yaml:
        return yaml
    both = add_cases(yaml, added_yaml, limits)
    if len(both.encode()) > MAX_BYTES:
        raise CaseError(1, 1, "", f"the cases would be over their limit of {MAX_BYTES >> 10} KiB")
    return both


def _fit(
    yaml: str, added_yaml: str, written_for: WorkflowText, base: WorkflowText, new: WorkflowText
) -> tuple[str, CasesChange]:
    before = renamed(yaml, written_for, base)
    after = _with_added(renamed(before, base, new), added_yaml, new.limits)
    diff = unified_diff(before, after, "cases.yaml") if before != after else ""
    return before, CasesChange(yaml=after, unified_diff=diff, added_yaml=added_yaml)
