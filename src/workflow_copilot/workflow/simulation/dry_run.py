"""A simulation of a text, from sample values or a case, cut down to what a person or a model will read.

Jinja's sandbox keeps a template from reaching anything, and the simulator stops most that run away. One operation can
still take for ever, so a service calls this in a worker process, under caps on time and memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..checks.check import diagnose
from ..checks.read import read_workflow
from ..diagnostics import Diagnostic, errors_in
from ..document.source import SourceError
from ..limits import DEFAULT_LIMITS, Limits
from ..model.analysis import Analysis
from ..wording import quote
from .cases.case import Case, simulate_case
from .cases.judging import Difference, judge
from .cases.reading import block_named, check_output, parameter_value, read_case
from .describing import describe, needs_a_look
from .steps import Outcome, Simulation, Step
from .unknown import MAX_DEPTH, is_too_deep
from .world import Result

SECONDS = 5
MEMORY_BYTES = 256 << 20
"""Caps that suit a call of `dry_run` on the largest workflow."""

SHOWN_PASSES = 3
SHOWN_TROUBLES = 20
SHOWN_FIELDS = 100
SHOWN_TEXT = 2000
SHOWN_CHARACTERS = 200_000


class SampleError(ValueError):
    """A sample value does not belong to the workflow. `field` is "parameters" or "outputs"."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass
class DryRunResult:
    simulation: Simulation
    steps: list[Step] = field(default_factory=list)
    """Those worth showing: the first passes of each loop, and what went wrong in any pass."""
    unmet: list[Difference] = field(default_factory=list)
    """Of the case's `expect`."""

    @property
    def outcome(self) -> Outcome:
        return self.simulation.outcome

    @property
    def omitted_steps(self) -> int:
        return len(self.simulation.steps) - len(self.steps)

    def __str__(self) -> str:
        return describe(self.simulation, self.steps, self.unmet)


def dry_run(
    text: str,
    parameters: Mapping[str, Any],
    outputs: Mapping[str, Any],
    case_text: str = "",
    *,
    limits: Limits = DEFAULT_LIMITS,
    run_code: bool = True,
) -> DryRunResult:
    """`parameters` are by key and `outputs` by label. Raises SampleError and CaseError.

    Without a case, a template or code that works on values which were not given is taken not to fail.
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
    simulation = simulate_case(workflow, case, run_code=run_code, hopeful=not has_case)
    return DryRunResult(simulation, _shown(simulation), judge(case, simulation).differences)


def errors_of(workflow: Analysis) -> tuple[Diagnostic, ...]:
    """What keeps a workflow from being simulated."""
    return errors_in(diagnose(workflow))


def _add_samples(workflow: Analysis, case: Case, parameters: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    for name, samples in (("parameters", parameters), ("outputs", outputs)):
        if any(map(is_too_deep, samples.values())):
            raise SampleError(name, f"a value is nested deeper than the limit of {MAX_DEPTH}")
    in_case = {*case.parameters}, {*case.blocks}
    try:
        for key, value in parameters.items():
            if key in in_case[0]:
                raise ValueError(f"the case gives {quote(key)} too")
            case.parameters[key] = parameter_value(workflow, key, value)
    except ValueError as error:
        raise SampleError("parameters", str(error)) from None
    try:
        for name, output in outputs.items():
            block = block_named(workflow, name)
            if block.label in in_case[1]:
                raise ValueError(f"the case gives a result for {block} too")
            check_output(block, output)
            case.blocks[block.label] = [Result(output)]
    except ValueError as error:
        raise SampleError("outputs", str(error)) from None


def _shown(simulation: Simulation) -> list[Step]:
    shown, room, troubles = [], SHOWN_CHARACTERS, 0
    for step in simulation.steps:
        is_early = room > 0 and max(step.passes, default=0) < SHOWN_PASSES
        is_trouble = not is_early and troubles < SHOWN_TROUBLES and needs_a_look(step)
        if is_early or is_trouble or step is simulation.ended_at:
            kept = [*step.rendered[: SHOWN_FIELDS - 1], *step.rendered[SHOWN_FIELDS - 1 :][-1:]]  # The last may fail.
            shown.append(replace(step, rendered=[replace(one, text=one.text[:SHOWN_TEXT]) for one in kept]))
            room -= 100 + sum(100 + len(one.field + one.text) for one in shown[-1].rendered)
            troubles += is_trouble
    return shown
