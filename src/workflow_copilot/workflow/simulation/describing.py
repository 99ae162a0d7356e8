"""A simulation in words, for the model. What explains the outcome comes first, so that it is never cut."""

from collections import Counter
from collections.abc import Callable, Sequence

from ..wording import escaped
from .cases.judging import Difference
from .steps import Rendered, Simulation, Step
from .unknown import to_json, unknowns_in
from .world import NO_OUTPUT, Status

_WRONG = "What went wrong:"
_TERMINATED = "Where the workflow ends the run itself:"
_UNKNOWN = "What is unknown:"
_SURVIVED = "Failures that did not end the run:"
_ROOM = {_WRONG: 2500, _TERMINATED: 500, _UNKNOWN: 500, _SURVIVED: 500}

_MOST_FIELDS = 10
_MOST_LABELS = 10
_VALUE_CHARS = 500


def describe(simulation: Simulation, shown: Sequence[Step], unmet: Sequence[Difference]) -> str:
    """`shown` are the steps that are worth listing in full."""
    lines = [f"Outcome: {simulation.outcome.value}. {simulation.message}"]
    lines += _first([str(error) for error in simulation.errors], 20, "errors")
    lines += _first([f"Not as expected: {difference}" for difference in unmet], 10, "differences")
    for title, steps in _troubles(simulation).items():
        lines += _section(title, steps, steps, _lines, _ROOM[title])
    requests = [step for step in simulation.steps if step.request]
    lines += _section("Requests:", requests, requests, _request_lines, 5000)
    lines += _section("Steps:", simulation.steps, shown, lambda step: _lines(step, "  " * len(step.passes)), 11_000)
    return "\n".join(lines)


def needs_a_look(step: Step) -> bool:
    return step.status is not Status.COMPLETED or bool(step.unknown) or _has_bad_template(step)


def _has_bad_template(step: Step) -> bool:
    return any(rendered.error for rendered in step.rendered)


def _troubles(simulation: Simulation) -> dict[str, list[Step]]:
    """By title. A 404 that a branch waits for, or a request that is then retried, is no fault of the workflow's."""
    found: dict[str, list[Step]] = {title: [] for title in _ROOM}
    last = simulation.ended_at
    if last:
        is_meant = last.block_type == "terminate" and not _has_bad_template(last)
        found[_TERMINATED if is_meant else _WRONG].append(last)
    for step in simulation.steps:
        if needs_a_look(step) and not step.cause and step is not last:
            found[_WRONG if _has_bad_template(step) else _UNKNOWN if step.unknown else _SURVIVED].append(step)
    return found


def _section(
    title: str, steps: Sequence[Step], shown: Sequence[Step], lines_of: Callable[[Step], list[str]], room: int
) -> list[str]:
    """As many of `shown` as fit, and then which of `steps` are missing."""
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


def _lines(step: Step, indent: str = "") -> list[str]:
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
    """Its comments were overwritten with spaces before it was rendered."""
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
