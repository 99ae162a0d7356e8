"""Simulates a text from sample values or a case, and cuts the result down to what a person or a model will read.

Jinja's sandbox keeps a template from reaching anything, and the simulator stops most that run away. A single operation
can still take for ever, so the service calls this in a worker process, under caps on time and memory.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..checks.check import diagnose
from ..checks.read import read_workflow
from ..diagnostics import Diagnostic, errors_in
from ..document.source import SourceError
from ..limits import DEFAULT_LIMITS, Limits
from ..model.analysis import Analysis
from ..model.graph import never_goes_on
from ..wording import escaped, quote
from .cases.case import Case, simulate_case
from .cases.judging import Difference, judge
from .cases.reading import block_named, check_output, parameter_value, read_case
from .steps import Outcome, Rendered, Simulation, Step
from .unknown import MAX_DEPTH, is_too_deep, to_json, unknowns_in
from .world import NO_OUTPUT, Result, Status

SECONDS = 5
MEMORY_BYTES = 256 << 20
"""These two caps are enough for a call of `dry_run` on the largest workflow."""

SHOWN_PASSES = 3
SHOWN_PROBLEMS = 20
SHOWN_FIELDS = 100
SHOWN_TEXT = 2000
SHOWN_CHARACTERS = 200_000

_WRONG = "What went wrong:"
_TERMINATED = "Where the workflow ends the run itself:"
_UNKNOWN = "What is unknown:"
_SURVIVED = "Failures that did not end the run:"
_SECTION_CHARS = {_WRONG: 2500, _TERMINATED: 500, _UNKNOWN: 500, _SURVIVED: 500}
_MOST_FIELDS = 10
_MOST_LABELS = 10
_VALUE_CHARS = 500


class SampleError(ValueError):
    """A sample parameter or output does not fit the workflow. `field` is "parameters" or "outputs"."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass
class DryRunResult:
    simulation: Simulation
    steps: list[Step] = field(default_factory=list)
    """The steps worth showing: those in the first passes of each loop, and those that went wrong in any pass."""
    unmet: list[Difference] = field(default_factory=list)
    """The expectations of the case that do not hold."""
    ends_on_purpose: bool = False
    """Whether the run ends at a block that is there to end it: a terminate block, or code that always raises."""

    @property
    def outcome(self) -> Outcome:
        return self.simulation.outcome

    @property
    def omitted_steps(self) -> int:
        return len(self.simulation.steps) - len(self.steps)

    def __str__(self) -> str:
        return _describe(self.simulation, self.steps, self.unmet, self.ends_on_purpose)


def dry_run(
    text: str,
    parameters: Mapping[str, Any],
    outputs: Mapping[str, Any],
    case_text: str = "",
    *,
    limits: Limits = DEFAULT_LIMITS,
    run_code: bool = True,
) -> DryRunResult:
    """Check a text and simulate one run of it. Raises SampleError and CaseError.

    `parameters` has sample values by key, and `outputs` has sample block outputs by label. Without a case, a template
    or code that works on values which were not given is assumed not to fail.
    """
    try:
        workflow = read_workflow(text, limits=limits)
        errors = errors_of(workflow)
    except SourceError as error:
        errors = (error.diagnostic,)
    if errors:
        return DryRunResult(Simulation(Outcome.INVALID, "The workflow has errors, so it cannot run.", errors=errors))
    has_case = bool(case_text.strip())
    case = read_case(case_text, workflow, limits=limits) if has_case else Case()
    _add_samples(workflow, case, parameters, outputs)
    simulation = simulate_case(workflow, case, run_code=run_code, optimistic=not has_case)
    last = simulation.ended_at
    on_purpose = last is not None and not last.template_error and never_goes_on(workflow.by_label[last.label])
    return DryRunResult(simulation, _steps_to_show(simulation), judge(case, simulation).differences, on_purpose)


def errors_of(workflow: Analysis) -> tuple[Diagnostic, ...]:
    """Find the errors that keep a workflow from being simulated."""
    return errors_in(diagnose(workflow))


def _add_samples(workflow: Analysis, case: Case, parameters: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    for name, samples in (("parameters", parameters), ("outputs", outputs)):
        if any(map(is_too_deep, samples.values())):
            raise SampleError(name, f"a value is nested deeper than the limit of {MAX_DEPTH}")
    labels_in_case = set(case.blocks)
    try:
        for key, value in parameters.items():
            if key in case.parameters:
                raise ValueError(f"the case gives {quote(key)} too")
            case.parameters[key] = parameter_value(workflow, key, value)
    except ValueError as error:
        raise SampleError("parameters", str(error)) from None
    try:
        for name, output in outputs.items():
            block = block_named(workflow, name)
            if block.label in labels_in_case:
                raise ValueError(f"the case gives a result for {block} too")
            check_output(block, output)
            case.blocks[block.label] = [Result(output)]
    except ValueError as error:
        raise SampleError("outputs", str(error)) from None


def _steps_to_show(simulation: Simulation) -> list[Step]:
    shown, room, problems = [], SHOWN_CHARACTERS, 0
    for step in simulation.steps:
        is_early = room > 0 and max(step.passes, default=0) < SHOWN_PASSES
        is_problem = not is_early and problems < SHOWN_PROBLEMS and (step.has_problem or bool(step.unknown))
        if is_early or is_problem or step is simulation.ended_at:
            kept = [*step.rendered[: SHOWN_FIELDS - 1], *step.rendered[SHOWN_FIELDS - 1 :][-1:]]
            shown.append(replace(step, rendered=[replace(one, text=one.text[:SHOWN_TEXT]) for one in kept]))
            room -= 100 + sum(100 + len(one.field + one.text) for one in shown[-1].rendered)
            problems += is_problem
    return shown


def _describe(simulation: Simulation, shown: Sequence[Step], unmet: Sequence[Difference], ends_on_purpose: bool) -> str:
    """Put a simulation into words for the model, with the `shown` steps in full.

    What explains the outcome comes first, so that it is never cut off.
    """
    lines = [f"Outcome: {simulation.outcome.value}. {simulation.message}"]
    lines += _first([str(error) for error in simulation.errors], 20, "errors")
    lines += _first([f"Not as expected: {difference}" for difference in unmet], 10, "differences")
    for title, steps in _problems_by_title(simulation, ends_on_purpose).items():
        lines += _section(title, steps, steps, _step_lines, _SECTION_CHARS[title])
    requests = [step for step in simulation.steps if step.request]
    lines += _section("Requests:", requests, requests, _request_lines, 5000)
    lines += _section(
        "Steps:", simulation.steps, shown, lambda step: _step_lines(step, "  " * len(step.passes)), 11_000
    )
    return "\n".join(lines)


def _problems_by_title(simulation: Simulation, ends_on_purpose: bool) -> dict[str, list[Step]]:
    """Sort the steps that failed or are uncertain into the report's sections, keyed by section title.

    A failure that the run survives is set apart, since a 404 that a branch expects is no fault of the workflow's.
    """
    found: dict[str, list[Step]] = {title: [] for title in _SECTION_CHARS}
    last = simulation.ended_at
    if last:
        found[_TERMINATED if ends_on_purpose else _WRONG].append(last)
    for step in simulation.steps:
        if (step.has_problem or step.unknown) and not step.cause and step is not last:
            found[_WRONG if step.template_error else _UNKNOWN if step.unknown else _SURVIVED].append(step)
    return found


def _section(
    title: str, steps: Sequence[Step], shown: Sequence[Step], lines_of: Callable[[Step], list[str]], room: int
) -> list[str]:
    """Write a report section: the `shown` steps that fit in `room` characters, then a count of the other `steps`."""
    lines: list[str] = []
    left_out = Counter(step.label for step in steps)
    for step in shown:
        if room <= 0:
            break
        entry = lines_of(step)
        lines += entry
        room -= sum(len(line) + 1 for line in entry)
        left_out[step.label] -= 1
    if counts := [f"{count:,} of {label[:60]}" for label, count in left_out.items() if count]:
        lines.append(f"Also ran, but left out here for space: {', '.join(_first(counts, _MOST_LABELS, 'blocks'))}")
    return [title, *lines] if lines else []


def _first(items: list[str], most: int, what: str) -> list[str]:
    return items if len(items) <= most + 1 else [*items[:most], f"... and {len(items) - most:,} more {what}"]


def _step_lines(step: Step, indent: str = "") -> list[str]:
    passes = f", pass {', '.join(map(str, step.passes))}" if step.passes else ""
    status = "" if step.status is Status.COMPLETED else f" {step.status.value}"
    note = step.note or step.unknown
    head = f"{indent}{step.label} ({step.block_type}{passes}){status}{f': {_clipped(note)}' if note else ''}"
    fields = [_rendered_line(rendered) for rendered in step.rendered]
    fields = _first(fields[:-1], _MOST_FIELDS - 1, "fields") + fields[-1:]  # The last is the one that may have failed.
    if step.block_type == "code" and step.output is not NO_OUTPUT:
        fields.append(f"output = {_clipped(to_json(step.output))}")
    return [head, *(f"{indent}    {field}" for field in fields)]


def _rendered_line(rendered: Rendered) -> str:
    if rendered.error:
        return f"{rendered.field} fails: {rendered.error}"
    value = _without_blanks(rendered.text) if rendered.field == "code" else rendered.value
    notes = (("unknown", rendered.unknown_names), ("undefined, so empty", rendered.empty_names))
    remarks = "".join(f" [{note}: {', '.join(names)}]" for note, names in notes if names)
    return f"{rendered.field} = {_clipped(to_json(value))}{remarks}"


def _without_blanks(code: str) -> str:
    """Remove the blank lines and trailing spaces that are left where a code block's comments were erased."""
    return "\n".join(filter(None, map(str.rstrip, code.split("\n"))))


def _request_lines(step: Step) -> list[str]:
    request = step.request
    assert request
    body = "" if request.body is None else f" {_clipped(to_json(request.body))}"
    unknown = next(unknowns_in([request.url, request.body]), None)
    note = "" if unknown is None else f" [in part unknown: {unknown.reason}]"
    return [f"{step.label}: {escaped(request.method)} {_clipped(str(request.url))}{body}{note}"]


def _clipped(text: str) -> str:
    return escaped(text[:_VALUE_CHARS]) + "..." * (len(text) > _VALUE_CHARS)
