"""Makes one report of the verdicts, and puts it into words."""

from collections import Counter
from collections.abc import Iterable, Iterator

from workflow_copilot.cases import reports as case_reports
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.cases_pb2 import CaseResult
from workflow_copilot.v1.replay_pb2 import ReplayReport, ReplayVerdict, RunReplay

SAME, CHANGED = ReplayVerdict.REPLAY_VERDICT_SAME, ReplayVerdict.REPLAY_VERDICT_CHANGED
FIXED, BROKEN = ReplayVerdict.REPLAY_VERDICT_FIXED, ReplayVerdict.REPLAY_VERDICT_BROKEN
UNKNOWN = ReplayVerdict.REPLAY_VERDICT_UNKNOWN

MAX_LINES = 8

_WORST_FIRST = [BROKEN, CHANGED, FIXED, UNKNOWN, SAME]
_NAMED_BLOCKS = 3


def make_report(
    runs: list[RunReplay], stored_run_count: int, cases: list[CaseResult], *, stopped_early: bool
) -> ReplayReport:
    counts = Counter(run.verdict for run in runs)
    report = ReplayReport(
        runs=sorted(runs, key=lambda run: (_WORST_FIRST.index(run.verdict), run.already_broken)),
        same_count=counts[SAME],
        changed_count=counts[CHANGED],
        fixed_count=counts[FIXED],
        broken_count=counts[BROKEN],
        unknown_count=counts[UNKNOWN],
        stored_run_count=stored_run_count,
        stopped_early=stopped_early,
        cases=case_reports.bounded(cases),
    )
    report.summary = "; ".join([*_clauses(report), *case_reports.clauses(cases)]) or "the workflow has no stored runs"
    return report


def is_empty(report: ReplayReport) -> bool:
    """There was nothing to try the text on."""
    return not report.stored_run_count and not report.cases


def breaks_something(report: ReplayReport) -> bool:
    """Whether a person should look before the text is accepted or published."""
    return report.broken_count > 0 or any(map(case_reports.is_broken, report.cases))


def what_it_broke(report: ReplayReport) -> list[str]:
    """Lines on what a draft breaks that its base text did not."""
    runs = _lines(run for run in report.runs if run.verdict == BROKEN and not run.already_broken)
    return runs + case_reports.lines(filter(case_reports.is_broken, report.cases))


def details(report: ReplayReport) -> list[str]:
    """Lines to go under the summary, the worst first."""
    runs = _lines(run for run in report.runs if run.verdict != SAME or run.assumptions)
    return case_reports.lines(report.cases) + runs


def _clauses(report: ReplayReport) -> Iterator[str]:
    good = sum(run.completed for run in report.runs if run.verdict == SAME)
    if report.fixed_count:
        yield f"fixes {plural(report.fixed_count, 'failed run')}"
    if good:
        yield f"{plural(good, 'good run')} unchanged"
    if failed := report.same_count - good:
        yield f"{plural(failed, 'failed run')} not fixed"
    if report.changed_count:
        yield f"changes {report.changed_count:,}{_at(run.block_label for run in report.runs if run.verdict == CHANGED)}"
    if report.broken_count:
        broken = [run for run in report.runs if run.verdict == BROKEN]
        old = sum(run.already_broken for run in broken)
        before = f" ({old:,} of them before this change too)" if old else ""
        yield f"breaks {report.broken_count:,}{_at(run.failed_block_label for run in broken)}{before}"
    if report.unknown_count:
        yield f"cannot tell for {plural(report.unknown_count, 'run')}"
    if len(report.runs) < report.stored_run_count:
        how = "before it reached its limit" if report.stopped_early else "chosen for variety"
        yield f"covered {len(report.runs):,} of {plural(report.stored_run_count, 'run')}, {how}"


def _at(labels: Iterable[str]) -> str:
    found = [one_line(label, 60) for label, _ in Counter(filter(None, labels)).most_common()]
    more = " and elsewhere" if len(found) > _NAMED_BLOCKS else ""
    return f", at {', '.join(found[:_NAMED_BLOCKS])}{more}" if found else ""


def _lines(runs: Iterable[RunReplay]) -> list[str]:
    """One for each group of runs with the same verdict at the same place, told by its first run."""
    groups: dict[object, list[RunReplay]] = {}
    for run in runs:
        place = (run.block_label, run.failed_block_label) if run.block_label else run.reason
        groups.setdefault((run.verdict, run.already_broken, place), []).append(run)
    lines = [_line(group[0], len(group) - 1) for group in groups.values()]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"... and {len(lines) - MAX_LINES:,} more"]


def _line(run: RunReplay, others: int) -> str:
    verdict = ReplayVerdict.Name(run.verdict).removeprefix("REPLAY_VERDICT_")
    which = run.run_id + (f" and {others:,} more" if others else "") + (f", line {run.line}" if run.line else "")
    old = "It was broken before this change too." if run.already_broken else ""
    return " ".join(filter(None, [f"{verdict} {which}:", run.difference, run.reason, *run.assumptions, old]))
