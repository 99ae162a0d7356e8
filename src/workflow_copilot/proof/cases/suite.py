"""Runs the cases of a workflow in a worker, and reports the results as plain values without the workflow's secrets."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap

from cachetools import TTLCache, cached

from workflow_copilot.proof.batches import run_in_batches
from workflow_copilot.proof.cases.page_files import PagesError, ReadPages
from workflow_copilot.proof.cases.parsed import parsed, secrets_in
from workflow_copilot.proof.cases.results import (
    CaseResult,
    ListedRule,
    Mismatch,
    Mistake,
    Place,
    SuiteResult,
    UnrunCode,
)
from workflow_copilot.proof.rules.parsed import rules_in
from workflow_copilot.text import clip, clip_around_difference
from workflow_copilot.workers.cache import KEEP_SECONDS
from workflow_copilot.workers.pool import MEMORY_BYTES, CapExceeded, WorkerDied, Workers
from workflow_copilot.workflow import SourceError, WorkflowText
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.last_page import is_keeper
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.secrets.redact import Redactor
from workflow_copilot.workflow.simulation.cases.judging import (
    Difference,
    JudgedCase,
    OnPage,
    Verdict,
    json_or_nothing,
    run_case,
    with_rules,
)
from workflow_copilot.workflow.simulation.cases.nodes import CaseError, Node
from workflow_copilot.workflow.simulation.cases.reading import advice_on_words, list_cases, pages_of, read_listed
from workflow_copilot.workflow.simulation.cases.rules import list_rules, may_have_rules, read_rule
from workflow_copilot.workflow.simulation.steps import Rendered, Simulation, Step

CASE_SECONDS = 10
PAGE_CASE_SECONDS = 60
READING_SECONDS = 60
MAX_MISMATCHES = 10
VALUE_CHARS = 300
SENTENCE_CHARS = 600

Redact = Callable[[str], str]


@dataclass(frozen=True)
class Suite:
    """A workflow's text with the text of its cases. Take both from the workers' cache, so that each is parsed once."""

    workflow: WorkflowText
    cases: WorkflowText
    run_code: bool = True
    is_confidential: bool = False
    """The results go to the model or to someone without the files, so the cases' own secrets are redacted too."""


@dataclass(frozen=True)
class Item:
    """One case for a worker to run."""

    index: int
    pages: bytes | PagesError = b""
    has_chromium: bool = False


async def _no_files(_name: str) -> bytes:
    raise PagesError("is not there")


async def run_cases(
    workers: Workers,
    suite: Suite,
    read_pages: ReadPages = _no_files,
    *,
    is_chosen: Callable[[str], bool] | None = None,
    seconds: float = math.inf,
    page_seconds: float = math.inf,
) -> SuiteResult:
    """Run the cases whose names `is_chosen` accepts, or all. After `seconds` of work, the rest stay undecided.

    Those that come to code which must run on their pages are then run again with Chromium, for up to `page_seconds`.
    """
    try:
        result = await workers.run_capped(_read_suite, suite, seconds=READING_SECONDS, memory_bytes=MEMORY_BYTES)
    except (CapExceeded, WorkerDied) as error:
        return SuiteResult(cases_error=Mistake(1, 1, f"reading was stopped: {error}"))
    chosen = [index for index, case in enumerate(result.cases) if not is_chosen or is_chosen(case.name)]
    if result.workflow_errors:
        return replace(result, cases=[result.cases[index] for index in chosen])

    def stopped(item: Item, error: Exception, cap: float) -> CaseResult:
        message = f"The simulation was stopped: {error}."
        return replace(result.cases[item.index], message=message, seconds=cap, stopped=True)

    def not_run(item: Item) -> CaseResult:
        message = "It was not run: the time for all cases was used up."
        return replace(result.cases[item.index], message=message, stopped=True)

    files = {name: await _read(read_pages, name) for name in {result.cases[index].pages for index in chosen} - {""}}
    job, items = partial(_run_each, suite), [Item(index, files.get(result.cases[index].pages, b"")) for index in chosen]
    done, _ = await run_in_batches(workers, job, items, stopped, seconds=seconds, item_seconds=CASE_SECONDS)
    cases = done + [not_run(item) for item in items[len(done) :]]
    waiting = [place for place, case in enumerate(cases) if case.needs_chromium]
    why_not = await _start_chromium(workers, suite) if waiting else ""
    for place in waiting:
        if why_not:
            cases[place] = replace(cases[place], message=f"Its page code was not run, since {why_not}.")
            continue
        # One at a time, since a batch is given too little time for a browser.
        item = replace(items[place], has_chromium=True)
        done, page_seconds = await run_in_batches(
            workers.browsers, job, [item], stopped, seconds=page_seconds, item_seconds=PAGE_CASE_SECONDS
        )
        cases[place] = done[0] if done else not_run(item)
    return replace(result, cases=cases)


async def _read(read_pages: ReadPages, name: str) -> bytes | PagesError:
    try:
        return await read_pages(name)
    except PagesError as error:
        return error


async def _start_chromium(workers: Workers, suite: Suite) -> str:
    """Start Chromium, outside the cases' time. Returns why there is none, or ""."""
    from workflow_copilot.browser import chromium

    if not suite.run_code:
        return "running code is switched off"
    try:
        await chromium.start_in(workers.browsers)
    except chromium.NoBrowser as error:
        return str(error)
    return ""


def _read_suite(suite: Suite) -> SuiteResult:
    """Parse the workflow and its cases file, and return their errors and the list of cases, none of them run yet."""
    try:
        workflow = suite.workflow.workflow
    except SourceError as error:
        result = SuiteResult([], [Mistake(error.line, error.column, error.message)], is_workflow_unreadable=True)
    else:
        errors = suite.workflow.errors_except_form
        result = SuiteResult([], [Mistake(e.line, e.column, f"{e.message} [{e.rule}]") for e in errors])
        if not errors:
            # The simulator leaves out the block that keeps the last page, so no case could reach it.
            blocks = [block for block in workflow.blocks if not is_keeper(block)]
            result.places = _places(workflow, blocks)
            result.code_blocks = [Place(one.label, None, workflow.line_of(one)) for one in blocks if one.type == "code"]
    redact = _redactor_of(suite)
    try:
        listed = _listed(suite.cases)
        result.rules = list(_listed_rules(suite, None if result.workflow_errors else suite.workflow.workflow, redact))
    except CaseError as error:
        return replace(result, cases_error=_mistake(error, redact))
    why = "The workflow has errors, so it cannot run." if result.workflow_errors else ""
    result.cases = [
        CaseResult(redact(name), node.line, Verdict.UNDECIDED, why, pages=_pages_name(node)) for name, node in listed
    ]
    return result


def _listed_rules(suite: Suite, workflow: Analysis | None, redact: Redact) -> Iterator[ListedRule]:
    """Raises CaseError."""
    cases = suite.cases
    for name, node in list_rules(parsed(cases), cases.limits).items() if may_have_rules(cases.text) else ():
        try:
            read_rule(node, workflow)
            yield ListedRule(redact(name), node.line)
        except CaseError as error:
            yield ListedRule(redact(name), node.line, _mistake(error, redact))


def _pages_name(node: Node) -> str:
    try:
        return pages.name if "pages" in node.value and (pages := pages_of(node)) else ""
    except CaseError:  # Running the case reports it.
        return ""


def _run_each(suite: Suite, items: list[Item], _deadline: float) -> Iterator[CaseResult]:
    return (run_one(suite, item) for item in items)


def run_one(suite: Suite, item: Item) -> CaseResult:
    began, redact = time.perf_counter(), _redactor_of(suite)
    result = _run(suite, item, redact)
    if suite.is_confidential and result.verdict is not Verdict.PASSED:
        result = _explain_from_masked_run(suite, item, result, redact)
    return replace(result, seconds=time.perf_counter() - began)


def _judge(suite: Suite, item: Item, name: str, node: Node) -> JudgedCase:
    """Read a case and run it. Raises CaseError."""
    workflow = suite.workflow.workflow
    if not item.pages:
        return run_case(workflow, read_listed(name, node, workflow), run_code=suite.run_code)
    from workflow_copilot.proof.cases.on_pages import run_on_pages  # Most cases do without its imports.

    return run_on_pages(suite.workflow, name, node, item.pages, run_code=suite.run_code, has_chromium=item.has_chromium)


def _run(suite: Suite, item: Item, redact: Redact) -> CaseResult:
    workflow, (name, node) = suite.workflow.workflow, _listed(suite.cases)[item.index]
    try:
        judged = with_rules(_judge(suite, item, name, node), workflow, rules_in(suite.cases))
    except CaseError as error:
        return CaseResult(redact(name), node.line, Verdict.INVALID, mistake=_mistake(error, redact))
    case, simulation = judged.case, judged.simulation
    # What lies past code that the pages could not decide is no news about the cases' coverage.
    is_cut_short = case.pages and judged.needs_browser
    steps = simulation.steps if is_cut_short else simulation.steps[: simulation.certain_steps]
    certain_first = sorted(judged.differences, key=lambda difference: bool(difference.unknown))
    # Code that its pages showed to be wrong did run, although it was stopped there.
    at_fault = {one.step.label for one in judged.differences if one.on_page and one.step and not one.unknown}
    return CaseResult(
        redact(name),
        case.line,
        judged.verdict,
        clip(redact(simulation.message), SENTENCE_CHARS) + (advice_on_words(node) if judged.differences else ""),
        tuple(_mismatch(difference, simulation, redact) for difference in certain_first[:MAX_MISMATCHES]),
        reached=frozenset(starmap(Place, {(step.label, branch) for step in steps for branch in (None, step.branch)})),
        needs_browser=judged.needs_browser,
        assumption=clip(redact(judged.assumption), 2 * SENTENCE_CHARS),
        unrun_code=tuple(
            UnrunCode(label, workflow.line_of(workflow.by_label[label]), reason)
            for label, reason in judged.unrun_code.items()
            if label not in at_fault
        ),
        pages=case.pages.name if case.pages else "",
        needs_chromium=judged.needs_chromium,
        checked_rules=frozenset(map(redact, judged.checked_rules)),
    )


def _explain_from_masked_run(suite: Suite, item: Item, result: CaseResult, redact: Redact) -> CaseResult:
    """Replace a result's explanation with one from a second run, on the texts with their secrets masked.

    A template can transform a secret, say by reversing it, so that redaction would not find it.
    """
    masked = replace(
        suite, workflow=suite.workflow.masked, cases=suite.cases.changed_to(secrets_in(suite.cases).masked)
    )
    if masked == suite or result.mistake:
        return result
    with contextlib.suppress(SourceError, CaseError):
        shown = _run(masked, item, redact)
        if shown.verdict is result.verdict:
            return replace(result, message=shown.message, mismatches=shown.mismatches)
    return replace(result, message="Why it does not pass depends on a secret, so that is not shown.", mismatches=())


@cached(TTLCache(4, KEEP_SECONDS))
def _listed(cases: WorkflowText) -> list[tuple[str, Node]]:
    return list(list_cases(parsed(cases), cases.limits).items())


@cached(TTLCache(4, KEEP_SECONDS))
def _redactor_of(suite: Suite) -> Redact:
    """Make the function that redacts a suite's results.

    Secrets in the cases stay unless the suite is confidential: they are mostly made up, and their author needs to see
    how they differ.
    """
    of_cases = secrets_in(suite.cases).redactor.values if suite.is_confidential else ()
    return partial(Redactor([*suite.workflow.secrets.redactor.values, *of_cases]).redact, mark="***")


def _mistake(error: CaseError, redact: Redact) -> Mistake:
    where = f"{error.field}: " if error.field else ""
    return Mistake(error.line, error.column, redact(where + error.message))


def _places(workflow: Analysis, blocks: list[Block]) -> list[Place]:
    line_of = workflow.line_of
    places = []
    for block in blocks:
        places.append(Place(block.label, None, line_of(block)))
        places += [Place(block.label, index, line_of(branch)) for index, branch in enumerate(block.branches or ())]
    return places


def _mismatch(difference: Difference, simulation: Simulation, redact: Redact) -> Mismatch:
    expected, got = (redact(json_or_nothing(value)) for value in (difference.expected, difference.got))
    expected, got = clip_around_difference(expected, got, VALUE_CHARS)
    unknown = clip(redact(difference.unknown), SENTENCE_CHARS)
    mismatch = Mismatch(redact(difference.field), difference.line, expected, got, unknown)
    if found := difference.on_page:
        sentence, url = clip(redact(found.sentence), 2 * SENTENCE_CHARS), clip(redact(found.url), VALUE_CHARS)
        mismatch = replace(mismatch, on_page=OnPage(sentence, url, found.line))
    if check := difference.rule:
        that, got = clip(redact(check.rule.that), VALUE_CHARS), "" if unknown else check.answer.reason or "it is false"
        mismatch = replace(mismatch, rule=redact(check.rule.name), expected=that, got=redact(got))
    step, template = _source_of(difference, simulation)
    if step:
        mismatch = replace(mismatch, block_label=step.label, block_line=step.line, passes=step.passes)
    if template:
        written = clip(redact(template.template), VALUE_CHARS)
        mismatch = replace(mismatch, template_field=redact(template.field), template=written)
    return mismatch


def _source_of(difference: Difference, simulation: Simulation) -> tuple[Step | None, Rendered | None]:
    """Find the step and template that made an expectation fail. For a wrong path, that is the conditional before it."""
    step, steps = difference.step, simulation.steps
    if difference.template or difference.rule:
        return step, difference.template
    if difference.unknown:
        return step or next((one for one in steps if one.unknown), None), None
    if difference.field.startswith(("expect.path", "expect.never_ran")):
        earlier = steps[: steps.index(step)] if step else steps
        if earlier and earlier[-1].branch is not None:
            return earlier[-1], next(reversed(earlier[-1].rendered), None)
    return step, next((rendered for rendered in step.rendered if rendered.error), None) if step else None
