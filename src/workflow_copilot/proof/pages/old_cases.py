"""Sets aside the saved cases that a fix fails only because their pages are from before the site changed.

A cases file knows of no runs, so `test` could not tell. The fix's proposal therefore changes such a case too: it then
says that the code fails on its pages, and goes on testing the fallback.
"""

from collections.abc import Sequence
from contextlib import suppress

from workflow_copilot.browser.chain import pack
from workflow_copilot.proof.cases import page_files
from workflow_copilot.proof.cases.saved import RebasedCases, WorkflowCases
from workflow_copilot.proof.pages.outlines import Dated, pages_changed_since
from workflow_copilot.proof.pages.site_changes import page_of
from workflow_copilot.proof.report import PASSED
from workflow_copilot.v1.cases_pb2 import CaseResult, CasesChange
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow import Limits, SourceError
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.document.splice import SpliceError, rewrite
from workflow_copilot.workflow.document.tree import editable_copy
from workflow_copilot.workflow.simulation.cases.judging import Verdict
from workflow_copilot.workflow.simulation.cases.scalars import CasesSource

WHY_IT_FAILS = "these pages are from before the site changed"
_WHAT_TO_DO = "It passes once it gives that block `fails`, or is added again from a later run."


async def set_aside(
    cases: WorkflowCases, text: str, rebased: RebasedCases, results: Sequence[CaseResult], fixed: Sequence[Dated]
) -> None:
    """Set `site_changed` in the results that it applies to. `fixed` has the new pages, on which `text` is proven."""
    # The code that broke fits the old site alone, so a case that it passed is of that site.
    newly_failing = {result.line: result for result in results if result.passed_before and result.verdict != PASSED}
    if not (fixed and newly_failing):
        return
    for case in (await cases.run(text, rebased.change.yaml, rebased.pages)).cases:
        faults = [mismatch.on_page for mismatch in case.mismatches]
        if case.line in newly_failing and len(faults) == 1 and faults[0]:
            content = rebased.pages.get(case.pages) or await cases.get_pages(case.pages)
            with suppress(CapExceeded, WorkerDied, page_files.PagesError, ValueError):
                if page_of(faults[0].url) in await cases.resources.workers.run(_changed_since, content, fixed):
                    newly_failing[case.line].site_changed = True
                    newly_failing[case.line].reasons.append(_WHAT_TO_DO)


def _changed_since(content: bytes, fixed: Sequence[Dated]) -> set[str]:
    return pages_changed_since([*fixed, Dated(pack(page_files.read(content)), began=-1)])[-1]


async def with_old_cases_changed(
    cases: WorkflowCases, text: str, rebased: RebasedCases, results: Sequence[CaseResult]
) -> CasesChange:
    """Return the change to the cases with `fails` for the code in each that is set aside, if it then passes."""
    labels = {result.name: result.block_label for result in results if result.site_changed}
    if not labels:
        return rebased.change
    run, limits, yaml = cases.resources.workers.run, cases.resources.settings.limits, rebased.change.yaml
    tried = await cases.run(text, await run(_with_failing_code, yaml, labels, limits), rebased.pages)
    passing = {case.name for case in tried.cases if case.verdict is Verdict.PASSED}
    if not (labels := {name: label for name, label in labels.items() if name in passing}):
        return rebased.change
    change = CasesChange()
    change.CopyFrom(rebased.change)
    change.yaml = await run(_with_failing_code, yaml, labels, limits)
    change.unified_diff = await run(unified_diff, rebased.before, change.yaml, "cases.yaml")
    return change


def _with_failing_code(yaml: str, labels: dict[str, str], limits: Limits) -> str:
    """Make a block fail in some cases. `labels` has its label by each case's name."""
    try:
        source = CasesSource(yaml, limits)
        data = editable_copy(source.root)
        for case in data["cases"]:
            if isinstance(case, dict) and (label := labels.get(str(case.get("name")))):
                case["blocks"] = case.get("blocks") or {}
                case["blocks"][label] = {"fails": WHY_IT_FAILS}
        result, _ = rewrite(source, data)
    except (SourceError, SpliceError):
        return yaml
    return result.bom + result.text
