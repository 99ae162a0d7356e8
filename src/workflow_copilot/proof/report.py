"""Builds the report on a text's replayed runs and cases, and decides if it holds a proposal or refuses a release."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from workflow_copilot.proof.assumptions import without_repeats
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.cases_pb2 import CaseResult, CaseVerdict
from workflow_copilot.v1.proposal_pb2 import HoldReason
from workflow_copilot.v1.replay_pb2 import ExclusionReason, PageSource, ReplayReport, ReplayVerdict, RunReplay
from workflow_copilot.v1.workflow_pb2 import RefusalKind
from workflow_copilot.workflow.wording import quote

SAME, CHANGED = ReplayVerdict.REPLAY_VERDICT_SAME, ReplayVerdict.REPLAY_VERDICT_CHANGED
FIXED, BROKEN = ReplayVerdict.REPLAY_VERDICT_FIXED, ReplayVerdict.REPLAY_VERDICT_BROKEN
UNKNOWN = ReplayVerdict.REPLAY_VERDICT_UNKNOWN
PASSED = CaseVerdict.CASE_VERDICT_PASSED

MAX_CASES = 200
MAX_CASES_WITH_REASONS = 20
MAX_RUN_LINES = 8
MAX_CASE_LINES = 5
LINE_CHARS = 1200

_BREAKS, _DOES_LESS = HoldReason.HOLD_REASON_BREAKS_PAST_RUNS, HoldReason.HOLD_REASON_DOES_LESS
_DIFFERS, _STOPPED = HoldReason.HOLD_REASON_DIFFERS_ON_PAGES, HoldReason.HOLD_REASON_REPLAY_STOPPED
_WHY_EXCLUDED = {
    ExclusionReason.EXCLUSION_REASON_SITE_CHANGED: "from before the site changed",
    ExclusionReason.EXCLUSION_REASON_OTHER_DRAFT: "of another draft",
}
_OF_WRONG_DATA = {
    SAME: "the data of {} is still wrong",
    CHANGED: "changes {} with wrong data, with no proof that it is now right",
    FIXED: "fixes the data of {}",
}
_WORST_FIRST = [BROKEN, CHANGED, UNKNOWN, FIXED, SAME]
_NAMED_BLOCKS = 3
_NAMED_ASSUMPTIONS = 3


def make_report(
    verdicts: list[RunReplay],
    stored_run_count: int,
    cases: list[CaseResult],
    *,
    stopped_early: bool,
    tests: Sequence[RunReplay] = (),
    why_no_pages: str = "",
) -> ReplayReport:
    """Make the report of a text's verdicts, with the worst first in its list of runs and in its summary.

    `tests` are the verdicts on test runs. `why_no_pages` says why page code could be replayed on no run, if it is so.
    """
    runs = [run for run in (*verdicts, *tests) if not run.pages.exclusion_reason]
    counts = Counter(run.verdict for run in runs)
    report = ReplayReport(
        runs=sorted(runs, key=lambda run: (not _is_harmed(run), _WORST_FIRST.index(run.verdict), not run.does_less)),
        same_count=counts[SAME],
        changed_count=counts[CHANGED],
        does_less_count=sum(run.does_less for run in runs),
        fixed_count=counts[FIXED],
        broken_count=counts[BROKEN],
        unknown_count=counts[UNKNOWN],
        page_run_count=sum(run.HasField("pages") for run in runs),
        excluded_runs=[run for run in (*verdicts, *tests) if run.pages.exclusion_reason],
        stored_run_count=stored_run_count,
        stopped_early=stopped_early or any(run.stopped for run in runs) or any(case.stopped for case in cases),
        cases=bounded_cases(cases),
    )
    _drop_repeated_elements(report)
    clauses = [
        *_harm_clauses(report),
        *_failing_case_clauses([case for case in cases if not case.site_changed]),
        *_other_clauses(report, len(verdicts), why_no_pages),
        *_passing_case_clauses(cases),
        *_assumption_clauses(report),
    ]
    report.summary = "; ".join(clauses) or "the workflow has no stored runs"
    return report


def _drop_repeated_elements(report: ReplayReport) -> None:
    """Keep the elements of one run for each verdict, since the others would show much the same."""
    shown = set()
    for run in (*report.runs, *report.excluded_runs):
        if not run.pages.elements:
            continue
        if run.verdict in shown or run.pages.exclusion_reason:
            run.pages.ClearField("elements")
        shown.add(run.verdict)


def is_empty(report: ReplayReport) -> bool:
    """Whether the workflow had neither runs nor cases to try the text on."""
    return not (report.stored_run_count or report.runs or report.excluded_runs or report.cases)


def tried_on_pages(report: ReplayReport) -> set[str]:
    """Find the labels of the changed code blocks that, on some run's pages, did what that run did."""
    standards = (run for run in report.runs if run.verdict == FIXED or not run.wrong_data)
    passed = (run for run in standards if run.verdict in (SAME, FIXED, CHANGED) and not _harm(run))
    return {label for run in passed for label in run.pages.block_labels}


def bounded_cases(found: list[CaseResult]) -> list[CaseResult]:
    """Keep the first 200 case results, and the `reasons` of only the first 20, so that a response stays small."""
    for result in found[MAX_CASES_WITH_REASONS:MAX_CASES]:
        result.ClearField("reasons")
    return found[:MAX_CASES]


# What holds back a proposal or refuses a release


def harms(report: ReplayReport) -> set[tuple[HoldReason.ValueType, str]]:
    """Find the reasons to hold a proposal, each paired with the run or case that shows it.

    A run or a case counts only if it was fine before this change, so one deliberate break does not block every later
    change. An UNKNOWN run never counts, nor does a CHANGED one unless it does less or differs on its pages.
    """
    found = {(_harm(run), f"run {run.run_id}") for run in report.runs if _is_harmed(run)}
    found |= {(_BREAKS, f"case {case.name}") for case in report.cases if is_broken_case(case)}
    return found | {(_STOPPED, "")} if report.stopped_early else found


def hold_reasons(report: ReplayReport) -> list[HoldReason.ValueType]:
    """List the reasons in a report not to accept its proposal automatically, the worst first."""
    found = {reason for reason, _ in harms(report)}
    return [reason for reason in (_BREAKS, _DOES_LESS, _DIFFERS, _STOPPED) if reason in found]


def refusals(report: ReplayReport, *, strict: bool, refuse_broken: bool) -> Iterator[tuple[RefusalKind.ValueType, str]]:
    """Yield the reasons in a report not to publish its text, each with a message.

    These differ from `hold_reasons` in two ways. A failing case counts even if it failed before, unless it only lacks a
    result that a real run must give. A run that would skip a write, ignore a failure or differ on its pages counts
    only if `strict`. With `refuse_broken`, every BROKEN run and every case that does not pass counts.
    """
    summary, harmed = f"Its replay: {report.summary}", list(filter(_is_harmed, report.runs))
    counted = (case for case in report.cases if not case.site_changed)
    if lines := case_lines(case for case in counted if refuse_broken or not (case.needs_browser or case.stopped)):
        yield RefusalKind.REFUSAL_KIND_FAILING_CASE, f"Its cases do not all pass. {lines[0]}"
    if any(run.verdict == BROKEN for run in harmed) or (refuse_broken and report.broken_count):
        yield RefusalKind.REFUSAL_KIND_BROKEN_RUN, f"It breaks a run that completed. {summary}"
    if report.stopped_early:
        yield RefusalKind.REFUSAL_KIND_REPLAY_STOPPED, f"It could not be tried to the end. {summary}"
    if strict and any(run.does_less for run in harmed):
        yield RefusalKind.REFUSAL_KIND_DOES_LESS, f"A run that completed would do less. {summary}"
    elif strict and any(run.pages.differs for run in harmed):
        yield RefusalKind.REFUSAL_KIND_DOES_LESS, f"Its code does not do what a run did. {summary}"


def _harm(run: RunReplay) -> HoldReason.ValueType:
    """Return the reason to hold a proposal that a run's verdict gives, whatever its base did, or 0."""
    found = {_BREAKS: run.verdict == BROKEN, _DOES_LESS: run.does_less, _DIFFERS: run.pages.differs}
    return next((reason for reason, applies in found.items() if applies), HoldReason.HOLD_REASON_UNSPECIFIED)


def _is_harmed(run: RunReplay) -> bool:
    """Whether this change is what breaks a run, makes it do less, or makes it differ on its pages."""
    return bool(_harm(run)) and not run.already_broken


def is_broken_case(result: CaseResult) -> bool:
    """Whether a case does not pass, and either passed before this change or is added by it."""
    return result.verdict != PASSED and (result.passed_before or result.added) and not result.site_changed


# The report in words


def what_it_broke(report: ReplayReport) -> list[str]:
    """Write a line for each run or case that this change makes worse."""
    return _run_lines(filter(_is_harmed, report.runs)) + case_lines(filter(is_broken_case, report.cases))


def details(report: ReplayReport) -> list[str]:
    """Write the lines that go under the summary: cases that do not pass, and then runs, the worst first."""
    told = [run for run in report.runs if run.verdict != SAME or run.assumptions or run.wrong_data]
    runs = _run_lines(run for run in told if not (_lacks_pages(run) and _pages_decided(report)))
    return case_lines(report.cases) + runs + _run_lines(run for run in report.excluded_runs if run.verdict != SAME)


def element_lines(report: ReplayReport) -> list[str]:
    """Write what page code found in the worst run that shows it. Unlike `details`, this is not for the model."""
    run = next((run for run in report.runs if run.pages.elements), None)
    if run is None:
        return []
    lines = [f"On the pages of {run.run_id}:"]
    for found in run.pages.elements:
        where = f"line {found.line}" if found.line else one_line(found.block_label, 60)
        instead = f"; the run used {found.recorded_element}" if found.recorded_element else ""
        lines.append(f"  {where}: {found.action} {found.element}{instead}")
    return lines


def _harm_clauses(report: ReplayReport) -> Iterator[str]:
    for name, runs in _by_rule(run for run in report.runs if run.verdict == BROKEN):
        yield f"breaks the rule {name} in {plural(len(runs), 'run')}{_before_too(runs)}"
    if broken := [run for run in report.runs if run.verdict == BROKEN and not run.broken_rules]:
        yield f"breaks {len(broken):,}{_at(run.failed_block_label for run in broken)}{_before_too(broken)}"
    if lesser := [run for run in report.runs if run.does_less]:
        yield f"does less in {plural(len(lesser), 'good run')}{_at(r.block_label for r in lesser)}{_before_too(lesser)}"
    if other := [run for run in report.runs if run.pages.differs]:
        yield f"differs on {_recorded_runs(other)}{_at(run.block_label for run in other)}{_before_too(other)}"


def _by_rule(runs: Iterable[RunReplay], *, each: bool = False) -> list[tuple[str, list[RunReplay]]]:
    """Group runs by the first rule that they break, or by `each`. Returns the commonest few, their names in quotes."""
    groups: dict[str, list[RunReplay]] = {}
    for run in runs:
        for name in run.broken_rules[: None if each else 1]:
            groups.setdefault(quote(name), []).append(run)
    return sorted(groups.items(), key=lambda group: -len(group[1]))[:_NAMED_BLOCKS]


def _other_clauses(report: ReplayReport, judged: int, why_no_pages: str) -> Iterator[str]:
    covered = f"covered {judged:,} of {plural(report.stored_run_count, 'run')}"
    if report.stopped_early:
        yield f"stopped at a limit, having {covered}"
    for name, runs in _by_rule((run for run in report.runs if run.verdict != BROKEN), each=True):
        yield f"the rule {name} does not hold in {plural(len(runs), 'run')}, as before"
    wrong, others = ([run for run in report.runs if _had_wrong_data(run) is wanted] for wanted in (True, False))
    if changed := [run for run in others if run.verdict == CHANGED and not _harm(run)]:
        yield f"changes {len(changed):,}{_at(run.block_label for run in changed)}"
    # Beside what the pages showed, the many runs whose pages were not used are only a footnote.
    without_pages = sum(map(_lacks_pages, report.runs)) if _pages_decided(report) else 0
    if unknown := report.unknown_count - without_pages:
        lacking = sum(map(_lacks_pages, report.runs))
        why = f", {f'for {lacking:,} ' * (lacking < unknown)}since {why_no_pages}" if why_no_pages else ""
        yield f"cannot tell for {plural(unknown, 'run')}{why}"
    # Without this, a right selector and a guess would have the same summary.
    at_failures = (run.difference for run in report.runs if run.pages.source == PageSource.PAGE_SOURCE_FAILURE)
    yield from map(_as_clause, dict.fromkeys(filter(None, at_failures)))
    for verdict, words in _OF_WRONG_DATA.items():
        if count := sum(run.verdict == verdict for run in wrong):
            yield words.format(plural(count, "run"))
    same, fixed = ([run for run in others if run.verdict == wanted] for wanted in (SAME, FIXED))
    good = [run for run in same if run.completed and not run.fell_back and not run.broken_rules]
    if count := sum(not run.completed for run in same):
        yield f"{plural(count, 'failed run')} not fixed"
    if count := sum(run.fell_back for run in same):
        yield f"{plural(count, 'run')} would still need the fallback"
    if count := sum(not run.completed for run in fixed):
        yield f"fixes {plural(count, 'failed run')}"
    if count := sum(run.completed for run in fixed):
        yield f"fixes the code that failed in {plural(count, 'recorded run')}"
    if on_pages := [run for run in good if run.HasField("pages")]:
        shapes = ", though the blocks and the shapes of their outputs differ"
        yield f"same on {_recorded_runs(on_pages)}" + shapes * any(run.pages.blocks_differ for run in on_pages)
    if unchanged := len(good) - len(on_pages):
        yield f"{plural(unchanged, 'good run')} unchanged"
    if without_pages:
        yield f"its page code was not tried on {plural(without_pages, 'other run')}"
    for reason, words in _WHY_EXCLUDED.items():
        if excluded := sum(run.pages.exclusion_reason == reason for run in report.excluded_runs):
            yield f"{plural(excluded, 'run')} {words} not counted"
    if judged < report.stored_run_count and not report.stopped_early:
        yield f"{covered}, chosen for variety"


def _had_wrong_data(run: RunReplay) -> bool:
    return run.wrong_data or bool(run.fixed_rules)


def _lacks_pages(run: RunReplay) -> bool:
    return run.verdict == UNKNOWN and run.needs_pages and not run.HasField("pages")


def _pages_decided(report: ReplayReport) -> bool:
    return any(run.HasField("pages") and run.verdict != UNKNOWN for run in report.runs)


def _recorded_runs(runs: list[RunReplay]) -> str:
    """Count runs that were replayed on pages, and their different inputs, since one input proves little."""
    is_test = all(run.pages.source == PageSource.PAGE_SOURCE_TEST for run in runs)
    counted, inputs = plural(len(runs), f"recorded {'test ' * is_test}run"), {run.pages.input_group for run in runs}
    if len(runs) == 1:
        return counted
    return f"{counted} with " + (f"{len(inputs):,} different inputs" if len(inputs) > 1 else "the same inputs")


def _assumption_clauses(report: ReplayReport) -> Iterator[str]:
    """Yield the parts of the summary that name the verdicts' assumptions, since often only the summary is shown."""
    of_runs = [one for run in report.runs if run.verdict != UNKNOWN for one in run.assumptions]
    of_cases = [case.assumption for case in report.cases if case.verdict == PASSED and not case.passed_before]
    found = without_repeats(of_runs, of_cases)
    yield from map(_as_clause, found[:_NAMED_ASSUMPTIONS])
    if more := found[_NAMED_ASSUMPTIONS:]:
        yield f"and it rests on {plural(len(more), 'further assumption')}"


def _as_clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")


def _before_too(runs: list[RunReplay]) -> str:
    """Write a note of how many of these runs the text before this change already harmed, or ""."""
    old = sum(run.already_broken for run in runs)
    return f" ({old:,} of them before this change too)" if old else ""


def _at(labels: Iterable[str]) -> str:
    found = [one_line(label, 60) for label, _ in Counter(filter(None, labels)).most_common()]
    more = " and elsewhere" if len(found) > _NAMED_BLOCKS else ""
    return f", at {', '.join(found[:_NAMED_BLOCKS])}{more}" if found else ""


def _run_lines(runs: Iterable[RunReplay]) -> list[str]:
    """Write one line for each group of runs that have the same verdict at the same block."""
    groups: dict[object, list[RunReplay]] = {}
    for run in runs:
        place = (run.block_label, run.failed_block_label) if run.block_label else run.reason
        pages = run.HasField("pages"), run.pages.code_line, run.pages.exclusion_reason
        kind = run.verdict, _harm(run), run.already_broken, run.wrong_data, *run.broken_rules[:1]
        groups.setdefault((kind, place, pages, *run.assumptions), []).append(run)
    return _first_lines([_run_line(group[0], len(group) - 1) for group in groups.values()], MAX_RUN_LINES)


def _run_line(run: RunReplay, others: int) -> str:
    verdict = ReplayVerdict.Name(run.verdict).removeprefix("REPLAY_VERDICT_") + (", does less," * run.does_less)
    which = run.run_id + (f" and {others:,} more" if others else "")
    if why := _WHY_EXCLUDED.get(run.pages.exclusion_reason):
        verdict, which = "NOT COUNTED", f"{which} ({why})"
    elif run.wrong_data:
        which += " (wrong data)"
    which += f", line {line}" if (line := run.pages.line or run.line) else ""
    old = "That was so before this change too." if run.already_broken and not why else ""
    return " ".join(filter(None, [f"{verdict} {which}:", run.difference, run.reason, *run.assumptions, old]))


def _failing_case_clauses(found: Sequence[CaseResult]) -> Iterator[str]:
    """Yield the parts of the summary about rules with mistakes and cases that do not pass, the worst first."""
    for rule in [result for result in found if result.is_rule][:_NAMED_BLOCKS]:
        name = quote(rule.name)
        yield f"switches off the rule {name}" if rule.passed_before else f"the rule {name} has a mistake"
    found = [result for result in found if not result.is_rule]
    lost = [result for result in found if is_broken_case(result) and not result.added]
    if broken := [result for result in lost if not result.needs_browser]:
        label = broken[0].block_label
        yield f"breaks {plural(len(broken), 'case')}" + (f", at {one_line(label, 60)}" if label else "")
    if number := len(lost) - len(broken):
        yield f"cannot tell for {plural(number, 'case')} that passed before"
    if number := _count(found, passes=False, added=True):
        yield f"adds {plural(number, 'case')} that it does not pass"
    if number := _count(found, passes=False):
        yield f"{plural(number, 'case')} not passing, as before" if found[0].name else "the cases cannot be read"


def _passing_case_clauses(found: Sequence[CaseResult]) -> Iterator[str]:
    """Yield the parts of the summary about cases that pass."""
    if number := _count(found, passes=True):
        yield f"fixes {plural(number, 'case')}"
    if number := _count(found, passes=True, passed_before=True):
        yield f"{plural(number, 'case')} still passing"
    if number := _count(found, passes=True, added=True):
        yield f"adds {plural(number, 'passing case')}"
    if number := sum(result.site_changed for result in found):
        yield f"{plural(number, 'case')} from before the site changed not counted"


def _count(found: Sequence[CaseResult], *, passes: bool, passed_before: bool = False, added: bool = False) -> int:
    return sum((r.verdict == PASSED, r.passed_before, r.added) == (passes, passed_before, added) for r in found)


def case_lines(found: Iterable[CaseResult]) -> list[str]:
    """Write one line for each case that does not pass."""
    return _first_lines([_case_line(result) for result in found if result.verdict != PASSED], MAX_CASE_LINES)


def _case_line(result: CaseResult) -> str:
    verdict = CaseVerdict.Name(result.verdict).removeprefix("CASE_VERDICT_")
    which = f' {"new " * result.added}{"rule" if result.is_rule else "case"} "{result.name}"' if result.name else ""
    if result.site_changed:
        verdict, which = "NOT COUNTED", f"{which} (from before the site changed)"
    return one_line(" ".join([f"{verdict}{which}:", *result.reasons]), LINE_CHARS)


def _first_lines(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"... and {len(lines) - most:,} more"]
