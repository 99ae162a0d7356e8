"""Makes one report of the verdicts, and puts it into words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.cases_pb2 import CaseResult, CaseVerdict
from workflow_copilot.v1.replay_pb2 import ReplayReport, ReplayVerdict, RunReplay

SAME, CHANGED = ReplayVerdict.REPLAY_VERDICT_SAME, ReplayVerdict.REPLAY_VERDICT_CHANGED
FIXED, BROKEN = ReplayVerdict.REPLAY_VERDICT_FIXED, ReplayVerdict.REPLAY_VERDICT_BROKEN
UNKNOWN = ReplayVerdict.REPLAY_VERDICT_UNKNOWN

MAX_RUN_LINES = 8

_WORST_FIRST = [BROKEN, CHANGED, UNKNOWN, FIXED, SAME]
_NAMED_BLOCKS = 3
_NAMED_ASSUMPTIONS = 3

PASSED = CaseVerdict.CASE_VERDICT_PASSED
MAX_CASES = 200
MAX_CASES_WITH_REASONS = 20
MAX_CASE_LINES = 5
LINE_CHARS = 1200


def make_report(
    runs: list[RunReplay], stored_run_count: int, cases: list[CaseResult], *, stopped_early: bool
) -> ReplayReport:
    counts = Counter(run.verdict for run in runs)
    report = ReplayReport(
        runs=sorted(runs, key=lambda run: (not is_harmed(run), _WORST_FIRST.index(run.verdict), not run.does_less)),
        same_count=counts[SAME],
        changed_count=counts[CHANGED],
        does_less_count=sum(run.does_less for run in runs),
        fixed_count=counts[FIXED],
        broken_count=counts[BROKEN],
        unknown_count=counts[UNKNOWN],
        stored_run_count=stored_run_count,
        stopped_early=stopped_early or any(run.stopped for run in runs) or any(case.stopped for case in cases),
        cases=bounded_cases(cases),
    )
    clauses = [
        *_harm_clauses(report),
        *_failing_case_clauses(cases),
        *_other_clauses(report),
        *_passing_case_clauses(cases),
        *_assumption_clauses(report),
    ]
    report.summary = "; ".join(clauses) or "the workflow has no stored runs"
    return report


def is_empty(report: ReplayReport) -> bool:
    """There was nothing to try the text on."""
    return not report.stored_run_count and not report.cases


def is_harmed(run: RunReplay) -> bool:
    """Whether the text breaks the run or makes it do less, where its base text did not."""
    return (run.verdict == BROKEN or run.does_less) and not run.already_broken


def breaks_a_run(report: ReplayReport) -> bool:
    return any(is_harmed(run) and run.verdict == BROKEN for run in report.runs)


def breaks_something(report: ReplayReport) -> bool:
    """Whether the text breaks a run or a case that its base text did not."""
    return breaks_a_run(report) or any(map(is_broken_case, report.cases))


def does_less(report: ReplayReport) -> bool:
    """Whether a good run would do less with the text than with its base text."""
    return any(is_harmed(run) and run.does_less for run in report.runs)


def what_it_broke(report: ReplayReport) -> list[str]:
    """Lines on what a draft breaks or leaves undone that its base text did not."""
    return _run_lines(filter(is_harmed, report.runs)) + case_lines(filter(is_broken_case, report.cases))


def details(report: ReplayReport) -> list[str]:
    """Lines to go under the summary, the worst first."""
    runs = _run_lines(run for run in report.runs if run.verdict != SAME or run.assumptions)
    return case_lines(report.cases) + runs


def _harm_clauses(report: ReplayReport) -> Iterator[str]:
    if broken := [run for run in report.runs if run.verdict == BROKEN]:
        yield f"breaks {len(broken):,}{_at(run.failed_block_label for run in broken)}{_before_too(broken)}"
    if lesser := [run for run in report.runs if run.does_less]:
        yield f"does less in {plural(len(lesser), 'good run')}{_at(r.block_label for r in lesser)}{_before_too(lesser)}"


def _other_clauses(report: ReplayReport) -> Iterator[str]:
    covered = f"covered {len(report.runs):,} of {plural(report.stored_run_count, 'run')}"
    if report.stopped_early:
        yield f"stopped at a limit, having {covered}"
    if changed := [run for run in report.runs if run.verdict == CHANGED and not run.does_less]:
        yield f"changes {len(changed):,}{_at(run.block_label for run in changed)}"
    if report.unknown_count:
        yield f"cannot tell for {plural(report.unknown_count, 'run')}"
    good = sum(run.completed for run in report.runs if run.verdict == SAME)
    if failed := report.same_count - good:
        yield f"{plural(failed, 'failed run')} not fixed"
    if report.fixed_count:
        yield f"fixes {plural(report.fixed_count, 'failed run')}"
    if good:
        yield f"{plural(good, 'good run')} unchanged"
    if len(report.runs) < report.stored_run_count and not report.stopped_early:
        yield f"{covered}, chosen for variety"


def _assumption_clauses(report: ReplayReport) -> Iterator[str]:
    """The summary is often all that is shown, so it carries what its claims rest on."""
    found = list(dict.fromkeys(one for run in report.runs if run.verdict != UNKNOWN for one in run.assumptions))
    yield from (one[0].lower() + one[1:].removesuffix(".") for one in found[:_NAMED_ASSUMPTIONS])
    if more := found[_NAMED_ASSUMPTIONS:]:
        yield f"and it rests on {plural(len(more), 'further assumption')}"


def _before_too(runs: list[RunReplay]) -> str:
    old = sum(run.already_broken for run in runs)
    return f" ({old:,} of them before this change too)" if old else ""


def _at(labels: Iterable[str]) -> str:
    found = [one_line(label, 60) for label, _ in Counter(filter(None, labels)).most_common()]
    more = " and elsewhere" if len(found) > _NAMED_BLOCKS else ""
    return f", at {', '.join(found[:_NAMED_BLOCKS])}{more}" if found else ""


def _run_lines(runs: Iterable[RunReplay]) -> list[str]:
    """One for each group of runs with the same verdict at the same place, told by its first run."""
    groups: dict[object, list[RunReplay]] = {}
    for run in runs:
        place = (run.block_label, run.failed_block_label) if run.block_label else run.reason
        groups.setdefault((run.verdict, run.does_less, run.already_broken, place, *run.assumptions), []).append(run)
    lines = [_run_line(group[0], len(group) - 1) for group in groups.values()]
    return (
        lines
        if len(lines) <= MAX_RUN_LINES
        else [*lines[:MAX_RUN_LINES], f"... and {len(lines) - MAX_RUN_LINES:,} more"]
    )


def _run_line(run: RunReplay, others: int) -> str:
    verdict = ReplayVerdict.Name(run.verdict).removeprefix("REPLAY_VERDICT_") + (", does less," * run.does_less)
    which = run.run_id + (f" and {others:,} more" if others else "") + (f", line {run.line}" if run.line else "")
    old = "That was so before this change too." if run.already_broken else ""
    return " ".join(filter(None, [f"{verdict} {which}:", run.difference, run.reason, *run.assumptions, old]))


def bounded_cases(found: list[CaseResult]) -> list[CaseResult]:
    for result in found[MAX_CASES_WITH_REASONS:MAX_CASES]:
        result.ClearField("reasons")
    return found[:MAX_CASES]


def is_broken_case(result: CaseResult) -> bool:
    """It does not pass, and that is the changed text's doing."""
    return result.verdict != PASSED and (result.passed_before or result.added)


def _failing_case_clauses(found: Sequence[CaseResult]) -> Iterator[str]:
    """The parts of a summary on the cases that do not pass, the worst first."""
    if number := _count(found, passes=False, passed_before=True):
        label = next(result.block_label for result in found if is_broken_case(result))
        yield f"breaks {plural(number, 'case')}" + (f", at {one_line(label, 60)}" if label else "")
    if number := _count(found, passes=False, added=True):
        yield f"adds {plural(number, 'case')} that it does not pass"
    if number := _count(found, passes=False):
        yield f"{plural(number, 'case')} not passing, as before" if found[0].name else "the cases cannot be read"


def _passing_case_clauses(found: Sequence[CaseResult]) -> Iterator[str]:
    """The parts of a summary on the cases that pass."""
    if number := _count(found, passes=True):
        yield f"fixes {plural(number, 'case')}"
    if number := _count(found, passes=True, passed_before=True):
        yield f"{plural(number, 'case')} still passing"
    if number := _count(found, passes=True, added=True):
        yield f"adds {plural(number, 'passing case')}"


def _count(found: Sequence[CaseResult], *, passes: bool, passed_before: bool = False, added: bool = False) -> int:
    return sum((r.verdict == PASSED, r.passed_before, r.added) == (passes, passed_before, added) for r in found)


def case_lines(found: Iterable[CaseResult]) -> list[str]:
    """One for each case that does not pass."""
    listed = [_case_line(result) for result in found if result.verdict != PASSED]
    return (
        listed
        if len(listed) <= MAX_CASE_LINES
        else [*listed[:MAX_CASE_LINES], f"... and {len(listed) - MAX_CASE_LINES:,} more"]
    )


def _case_line(result: CaseResult) -> str:
    verdict = CaseVerdict.Name(result.verdict).removeprefix("CASE_VERDICT_")
    which = f' {"new " * result.added}case "{result.name}"' if result.name else ""
    return one_line(" ".join([f"{verdict}{which}:", *result.reasons]), LINE_CHARS)
