"""Cases' results as the API has them, and in words for the replay report."""

from collections.abc import Iterable, Iterator, Sequence

from workflow_copilot.proof.cases import results
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.cases_pb2 import CaseResult, CaseVerdict

PASSED = CaseVerdict.CASE_VERDICT_PASSED

MAX_RESULTS = 200
MAX_WITH_REASONS = 20
MAX_LINES = 5
NAME_CHARS = 200
LINE_CHARS = 1200


def compared(before: results.SuiteResult, after: results.SuiteResult) -> list[CaseResult]:
    """The results of `after`, the worst first. Its cases begin with those of `before`, in the same order."""
    if mistake := after.cases_error:
        reason = f"The cases cannot be read. Line {mistake.line}: {mistake.message}"
        verdict = CaseVerdict.CASE_VERDICT_INVALID
        return [CaseResult(verdict=verdict, line=mistake.line, reasons=[reason], passed_before=before.passed)]
    found = [_result(case) for case in after.cases]
    for result, earlier in zip(found, before.cases, strict=False):
        result.passed_before = earlier.verdict is results.Verdict.PASSED
    for result in found[len(before.cases) :]:
        result.added = True
    return sorted(
        found, key=lambda one: (not is_broken(one), one.verdict == PASSED, one.needs_browser, one.passed_before)
    )


def bounded(found: list[CaseResult]) -> list[CaseResult]:
    for result in found[MAX_WITH_REASONS:MAX_RESULTS]:
        result.ClearField("reasons")
    return found[:MAX_RESULTS]


def is_broken(result: CaseResult) -> bool:
    """It does not pass, and that is the changed text's doing."""
    return result.verdict != PASSED and (result.passed_before or result.added)


def bad_clauses(found: Sequence[CaseResult]) -> Iterator[str]:
    """The parts of a summary on the cases that do not pass, the worst first."""
    if number := _count(found, passes=False, passed_before=True):
        label = next(result.block_label for result in found if is_broken(result))
        yield f"breaks {plural(number, 'case')}" + (f", at {one_line(label, 60)}" if label else "")
    if number := _count(found, passes=False, added=True):
        yield f"adds {plural(number, 'case')} that it does not pass"
    if number := _count(found, passes=False):
        yield f"{plural(number, 'case')} not passing, as before" if found[0].name else "the cases cannot be read"


def good_clauses(found: Sequence[CaseResult]) -> Iterator[str]:
    """The parts of a summary on the cases that pass."""
    if number := _count(found, passes=True):
        yield f"fixes {plural(number, 'case')}"
    if number := _count(found, passes=True, passed_before=True):
        yield f"{plural(number, 'case')} still passing"
    if number := _count(found, passes=True, added=True):
        yield f"adds {plural(number, 'passing case')}"


def _count(found: Sequence[CaseResult], *, passes: bool, passed_before: bool = False, added: bool = False) -> int:
    return sum((r.verdict == PASSED, r.passed_before, r.added) == (passes, passed_before, added) for r in found)


def lines(found: Iterable[CaseResult]) -> list[str]:
    """One for each case that does not pass."""
    listed = [_line(result) for result in found if result.verdict != PASSED]
    return listed if len(listed) <= MAX_LINES else [*listed[:MAX_LINES], f"... and {len(listed) - MAX_LINES:,} more"]


def _line(result: CaseResult) -> str:
    verdict = CaseVerdict.Name(result.verdict).removeprefix("CASE_VERDICT_")
    which = f' {"new " * result.added}case "{result.name}"' if result.name else ""
    return one_line(" ".join([f"{verdict}{which}:", *result.reasons]), LINE_CHARS)


def _result(case: results.CaseResult) -> CaseResult:
    reasons = [f"{mismatch}{_made_by(mismatch)}." for mismatch in case.mismatches[:3]]
    reasons.append(f"Line {case.mistake.line}: {case.mistake.message}" if case.mistake else case.message)
    return CaseResult(
        name=one_line(case.name, NAME_CHARS),
        verdict=CaseVerdict.Value(f"CASE_VERDICT_{case.verdict.name}"),
        line=case.line,
        reasons=[] if case.verdict is results.Verdict.PASSED else reasons,
        block_label=next((mismatch.block_label for mismatch in case.mismatches), "")[:NAME_CHARS],
        stopped=case.stopped,
        needs_browser=case.needs_browser,
    )


def _made_by(mismatch: results.Mismatch) -> str:
    place = f", at {mismatch.block_label} on line {mismatch.block_line}" if mismatch.block_label else ""
    return place + (f", from {mismatch.template}" if mismatch.template else "")
