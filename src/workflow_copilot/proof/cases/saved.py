"""Stores a workflow's cases in the service, rebases them onto a changed text, and runs them on it.

Cases name blocks and parameters, and are stored with the version that they were written for. To rebase them onto
another text is to apply the renames between the two, and to append any cases that a proposal adds.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cachetools import LRUCache, TTLCache

from workflow_copilot.errors import invalid
from workflow_copilot.proof.cases import page_files, results
from workflow_copilot.proof.cases.page_files import PagesError
from workflow_copilot.proof.cases.parsed import parsed
from workflow_copilot.proof.cases.results import Mismatch, SuiteResult
from workflow_copilot.proof.cases.suite import Suite, run_cases
from workflow_copilot.proof.report import PASSED, bounded_cases, is_broken_case
from workflow_copilot.proof.rules.stored import broken_by_past_runs
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, case_pages, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.text import one_line
from workflow_copilot.v1.cases_pb2 import (
    BrokenRule,
    CasePages,
    CaseResult,
    Cases,
    CasesChange,
    CaseVerdict,
    UnrunCode,
    UnrunReason,
    UpdateCasesResponse,
)
from workflow_copilot.workers import fairness
from workflow_copilot.workers.cache import KEEP_SECONDS
from workflow_copilot.workflow import Limits, WorkflowText
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.simulation.cases.editing import add_cases, cases_not_in, follow_renames
from workflow_copilot.workflow.simulation.cases.judging import Verdict
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.page_names import pages_named_in
from workflow_copilot.workflow.simulation.cases.rules import may_have_rules

NAME_CHARS = 200
MAX_UNRUN_CODE = 20
MAX_BYTES = 512 << 10
"""The largest cases text. A proposal holds it beside two texts of the workflow, and must fit a client's 4 MiB."""

_results_on_pages: TTLCache[str, SuiteResult] = TTLCache(32, KEEP_SECONDS)
"""Chromium is slow, and a proposal may need the results on one text several times."""


@dataclass(frozen=True)
class Passed:
    """What passed on a text, which is all that a comparison needs to know of it."""

    whole: bool = True
    cases: bytes = b""
    """For each case, in order, 1 if it passed and else 0."""
    rules: bytes = b""
    """For each rule, in order, 1 if it had no mistake and else 0."""

    @classmethod
    def of(cls, result: SuiteResult) -> "Passed":
        cases = bytes(case.verdict is Verdict.PASSED for case in result.cases)
        return cls(result.passed, cases, bytes(not rule.mistake for rule in result.rules))


_passed: LRUCache[str, Passed] = LRUCache(4 << 20, getsizeof=lambda passed: 500 + len(passed.cases))
"""What passed lately, by `_key`. It holds no user's text. A change is mostly made to a text whose cases have run."""


@dataclass(frozen=True)
class RebasedCases:
    """A workflow's cases before and after an edit, each using the labels and parameter keys of its own text."""

    base_text: str
    before: str
    change: CasesChange
    """The cases for the new text. Its `yaml` is set even if nothing changes."""
    pages: Mapping[str, bytes] = field(default_factory=dict)
    """Compressed files of pages, by name, to use in place of the stored ones."""


@dataclass(frozen=True)
class WorkflowCases:
    """The saved cases of one workflow."""

    resources: Resources
    organization: str
    workflow_id: str

    async def get(self) -> Cases:
        saved, yaml = await self._read_for_latest_version()
        files = await self.resources.database.read(case_pages.list_files, self.organization, self.workflow_id)
        return Cases(yaml=yaml, revision=saved.revision, matches_file=yaml == saved.file_yaml, pages=_listed(files))

    async def get_pages(self, name: str) -> bytes:
        """Return a compressed file of pages, or b"" if the workflow has none of that name."""
        return await self.resources.database.read(case_pages.get, self.organization, self.workflow_id, name)

    async def offer_pages(self, chat_id: str, name: str, content: bytes) -> None:
        """Store the pages of a case that a chat offers, until it is accepted or the chat goes. Raises PagesError."""

        async def write(tx: Tx) -> None:
            await case_pages.offer(tx, self.organization, self.workflow_id, chat_id, name, content)
            files = await case_pages.list_files(tx, self.organization, self.workflow_id, chat_id)
            if not page_files.fit([file.size for file in files]):
                raise PagesError(f"would take the workflow over its limit of {page_files.LIMITS}")

        await self.resources.database.write(write)

    async def update(
        self, base_revision: int, given: str, pages: Mapping[str, bytes], author: Author, *, from_file: bool
    ) -> UpdateCasesResponse:
        """Save a new revision of the cases, run them on the workflow's latest version, and try new rules on its runs.

        If `from_file`, `given` is a user's cases file. Saved cases that never were in that file, such as those accepted
        in a chat, are then kept. `pages` has new or changed files of pages.
        """
        yaml = await self._keep_service_cases(given) if from_file else given
        _, earlier = await self._read_for_latest_version() if may_have_rules(yaml) else (None, "")

        async def write(tx: Tx) -> tuple[Cases, str, bool]:
            revision = await workflows.put_cases(tx, self.organization, self.workflow_id, base_revision, yaml, author)
            has_erased = await case_pages.save(tx, self.organization, self.workflow_id, pages_named_in(yaml), pages)
            files = await case_pages.list_files(tx, self.organization, self.workflow_id)
            if pages and not page_files.fit([file.size for file in files]):
                raise invalid("pages", f"would take the workflow over its limit of {page_files.LIMITS}")
            if from_file or not yaml:
                await workflows.set_file_cases(tx, self.workflow_id, given)
            cases = Cases(yaml=yaml, revision=revision, matches_file=from_file and yaml == given, pages=_listed(files))
            return cases, (await workflows.get(tx, self.organization, self.workflow_id)).yaml, has_erased

        fairness.set_tenant(self.organization, may_refuse=False)  # They are stored before their first job.
        cases, text, has_erased = await self.resources.database.write(write)
        if has_erased or not yaml:
            await self.resources.database.purge_deleted()
        found = await self.judge(text, RebasedCases(text, yaml, CasesChange(yaml=yaml)))
        broken = await self.broken_by_past_runs(text, yaml, earlier)
        return UpdateCasesResponse(cases=cases, results=bounded_cases(found), broken_rules=broken)

    async def broken_by_past_runs(self, text: str, yaml: str, earlier_yaml: str = "") -> list[BrokenRule]:
        return await broken_by_past_runs(self.resources, self.organization, self.workflow_id, text, yaml, earlier_yaml)

    async def _keep_service_cases(self, file_yaml: str) -> str:
        """Append to a file's text the saved cases that the file never had, such as those accepted in a chat."""
        saved, present = await self._read_for_latest_version()
        if saved.yaml == saved.file_yaml:
            return file_yaml
        limits = self.resources.settings.limits
        try:
            return await self.resources.workers.run(_with_service_cases, file_yaml, saved.file_yaml, present, limits)
        except CaseError as error:
            raise invalid("yaml", f"cannot be merged with the saved cases that it lacks: {error.message}") from None

    async def _read_for_latest_version(self) -> tuple[workflows.SavedCases, str]:
        """Read the saved cases. Also returns their text with the labels and keys of the workflow's latest version."""
        saved = await self.resources.database.read(workflows.get_cases, self.organization, self.workflow_id)
        latest = await self._latest_text()  # This is read second, so that it is never older than the cases.
        if not saved.yaml:
            return saved, ""
        texts = self._text(saved.workflow_yaml), self._text(latest)
        return saved, await self.resources.workers.run(with_renames, saved.yaml, *texts)

    async def rebase_given(
        self, base_text: str | None, text: str, yaml: str, pages: Mapping[str, bytes]
    ) -> RebasedCases:
        """Use the cases `yaml`, written for `text`, in place of the saved ones. Undo renames to fit `base_text` too.

        With no `base_text`, they all count as newly added.
        """
        before = ""
        if base_text is not None and yaml:
            before = await self.resources.workers.run(with_renames, yaml, self._text(text), self._text(base_text))
        return RebasedCases(base_text or text, before, CasesChange(yaml=yaml), pages)

    async def rebase(self, base_text: str | None, text: str, added_yaml: str = "") -> RebasedCases:
        """Apply renames to the saved cases so that they fit `base_text`, by default the latest version, and `text`.

        The cases of `added_yaml` are appended for `text`. Raises CaseError if they cannot be.
        """
        saved = await self.resources.database.read_committed(workflows.get_cases, self.organization, self.workflow_id)
        if not saved.yaml and not added_yaml:
            return RebasedCases(text, "", CasesChange(base_revision=saved.revision))
        base_text = await self._latest_text() if base_text is None else base_text
        texts = map(self._text, (saved.workflow_yaml, base_text, text))
        before, change = await self.resources.workers.run(_rebase, saved.yaml, added_yaml, *texts)
        change.base_revision = saved.revision
        return RebasedCases(base_text, before, change)

    async def is_outdated(self, rebased: RebasedCases) -> bool:
        """Tell whether the saved cases were written since `rebase` returned these."""
        read = self.resources.database.read_committed
        return await read(workflows.cases_revision, self.organization, self.workflow_id) != rebased.change.base_revision

    async def judge(self, text: str, rebased: RebasedCases) -> list[CaseResult]:
        """Run the cases on `text`, and on the text before the edit to compare. Returns the results, the worst first."""
        after = await self.run(text, rebased.change.yaml, rebased.pages)
        is_same = (text, rebased.change.yaml) == (rebased.base_text, rebased.before)
        return compare_results(Passed.of(after) if is_same else await self._passed_before(rebased), after)

    async def _passed_before(self, rebased: RebasedCases) -> Passed:
        if not rebased.before:
            return Passed()
        suite = rebased.base_text, rebased.before, rebased.pages
        return _passed.get(await self._key(*suite)) or Passed.of(await self.run(*suite))

    async def run(self, text: str, cases_yaml: str, pages: Mapping[str, bytes] | None = None) -> SuiteResult:
        async def read_pages(name: str) -> bytes:
            if content := (pages or {}).get(name) or await self.get_pages(name):
                return content
            raise PagesError("was not sent to the service with the cases")

        if not cases_yaml:
            return SuiteResult()
        settings = self.resources.settings
        job = Suite(self._text(text), self._text(cases_yaml), settings.simulate_code, is_confidential=True)
        key = await self._key(text, cases_yaml, pages or {})
        if result := _results_on_pages.get(key):
            return result
        seconds, page_seconds = settings.replay_seconds, settings.page_replay_seconds
        result = await run_cases(self.resources.workers, job, read_pages, seconds=seconds, page_seconds=page_seconds)
        is_final = not any(case.stopped or case.needs_chromium or case.mistake for case in result.cases)
        if is_final and not result.cases_error:
            if pages_named_in(cases_yaml):
                _results_on_pages[key] = result
            # A case may be undecided because a template or some code ran out of time, and then pass at the next try.
            if all(case.verdict is not Verdict.UNDECIDED or case.needs_browser for case in result.cases):
                _passed[key] = Passed.of(result)
        return result

    async def _key(self, text: str, cases_yaml: str, pages: Mapping[str, bytes]) -> str:
        """Hash all that the results of cases depend on."""
        settings, read = self.resources.settings, self.resources.database.read
        parts: list[object] = [self.organization, self.workflow_id, text, cases_yaml]
        parts += [settings.simulate_code, repr(settings.limits)]
        if pages_named_in(cases_yaml):
            parts.append(await read(case_pages.list_files, self.organization, self.workflow_id))
            parts.append([(name, case_pages.digest_of(content)) for name, content in pages.items()])
        return case_pages.digest_of(json.dumps(parts).encode())

    async def _latest_text(self) -> str:
        return (await self.resources.database.read(workflows.get, self.organization, self.workflow_id)).yaml

    def _text(self, text: str) -> WorkflowText:
        return self.resources.text(self.organization, text)


def with_renames(yaml: str, old: WorkflowText, new: WorkflowText) -> str:
    """Rename labels and parameter keys in a cases text, as they were renamed from the workflow `old` to `new`."""
    if not yaml or old.text == new.text:
        return yaml
    versions = old.workflow_or_empty, new.workflow_or_empty
    return follow_renames(yaml, *versions, new.limits, lambda: parsed(new.changed_to(yaml)))


def redacted_cases(rebased: RebasedCases) -> RebasedCases:
    """Remove the secrets from the cases and from the workflow's text, for a caller who may not see secrets."""
    base = Secrets(rebased.base_text)
    before, after = (base.redactor.redact(Secrets(yaml).masked) for yaml in (rebased.before, rebased.change.yaml))
    return replace(rebased, base_text=base.masked, before=before, change=CasesChange(yaml=after))


def _listed(files: list[case_pages.StoredFile]) -> list[CasePages]:
    return [CasePages(name=file.name, digest=file.digest) for file in files]


def _with_service_cases(file_yaml: str, earlier_file_yaml: str, saved_yaml: str, limits: Limits) -> str:
    others = cases_not_in(saved_yaml, [file_yaml, earlier_file_yaml], limits)
    return _with_added(file_yaml, others, limits)


def _with_added(yaml: str, added_yaml: str, limits: Limits) -> str:
    """Append cases to a cases text. Raises CaseError if a name repeats or the result is too large."""
    if not added_yaml:
        return yaml
    both = add_cases(yaml, added_yaml, limits)
    if len(both.encode()) > MAX_BYTES:
        raise CaseError(1, 1, "", f"the cases would be over their limit of {MAX_BYTES >> 10} KiB")
    return both


def _rebase(
    yaml: str, added_yaml: str, written_for: WorkflowText, base: WorkflowText, new: WorkflowText
) -> tuple[str, CasesChange]:
    before = with_renames(yaml, written_for, base)
    after = _with_added(with_renames(before, base, new), added_yaml, new.limits)
    diff = unified_diff(before, after, "cases.yaml") if before != after else ""
    return before, CasesChange(yaml=after, unified_diff=diff, added_yaml=added_yaml)


def compare_results(before: Passed, after: SuiteResult) -> list[CaseResult]:
    """Convert case results to API messages, the worst first, noting which cases passed before the change.

    The cases and rules of `after` must begin with those of `before`, in the same order.
    """
    if mistake := after.cases_error:
        reason = f"The cases cannot be read. Line {mistake.line}: {mistake.message}"
        verdict = CaseVerdict.CASE_VERDICT_INVALID
        return [CaseResult(verdict=verdict, line=mistake.line, reasons=[reason], passed_before=before.whole)]
    found = [_result(case) for case in after.cases]
    for result, passed in zip(found, before.cases, strict=False):
        result.passed_before = bool(passed)
    for result in found[len(before.cases) :]:
        result.added = True
    found += [_invalid_rule(rule, index, before) for index, rule in enumerate(after.rules) if rule.mistake]
    return sorted(
        found, key=lambda one: (not is_broken_case(one), one.verdict == PASSED, one.needs_browser, one.passed_before)
    )


def _invalid_rule(rule: results.ListedRule, index: int, before: Passed) -> CaseResult:
    """Report a rule with a mistake like a case that does not pass, so that no change switches it off in silence."""
    assert rule.mistake
    is_added = index >= len(before.rules)
    return CaseResult(
        name=one_line(rule.name, NAME_CHARS),
        verdict=CaseVerdict.CASE_VERDICT_INVALID,
        line=rule.line,
        reasons=[f"Line {rule.mistake.line}: {rule.mistake.message}"],
        passed_before=not is_added and bool(before.rules[index]),
        added=is_added,
        is_rule=True,
    )


def _result(case: results.CaseResult) -> CaseResult:
    reasons = [f"{mismatch}{_made_by(mismatch)}." for mismatch in case.mismatches[:3]]
    reasons.append(f"Line {case.mistake.line}: {case.mistake.message}" if case.mistake else case.message)
    return CaseResult(
        name=one_line(case.name, NAME_CHARS),
        verdict=CaseVerdict.Value(f"CASE_VERDICT_{case.verdict.name}"),
        line=case.line,
        reasons=[] if case.verdict is Verdict.PASSED else filter(None, reasons),
        block_label=next((mismatch.block_label for mismatch in case.mismatches), "")[:NAME_CHARS],
        stopped=case.stopped,
        needs_browser=case.needs_browser,
        assumption=case.assumption,
        unrun_code=[
            UnrunCode(block_label=code.label[:NAME_CHARS], reason=UnrunReason.Value(f"UNRUN_REASON_{code.reason.name}"))
            for code in case.unrun_code[:MAX_UNRUN_CODE]
        ],
    )


def _made_by(mismatch: Mismatch) -> str:
    place = f", at {mismatch.block_label} on line {mismatch.workflow_line}" if mismatch.block_label else ""
    return place + (f", from {mismatch.template}" if mismatch.template else "")
