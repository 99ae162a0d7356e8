"""Runs a piece of page code on a chain, in the real sandbox."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Status


class Result(NamedTuple):
    verdict: str
    """"same", "changed", "broken" or "unknown". It is about what the code does, not what it returns."""
    why: str
    output: Any = None


def run_code(playback, code, /, finish=True, **inputs):
    parameters = [parameter(key, value) for key, value in inputs.items()]
    read = read_workflow(workflow(block("work", "code", code=code, parameter_keys=list(inputs)), parameters=parameters))
    (step,) = simulate(read, SimpleNamespace(answer=lambda question: playback), inputs, optimistic=True).steps
    has_failed = step.status is Status.FAILED
    if finish and not (has_failed or step.unknown):
        playback.finish()
    if playback.finding:
        return Result(playback.finding.kind, playback.finding.sentence)
    if has_failed or step.unknown:
        return Result("unknown" if step.unknown else "broken", str(step.unknown or step.note))
    return Result("same", "", step.output)
