"""Lets a test run that held back writes, or stopped early, be replayed as far as it went."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workflow.model.blocks.effects import writes
from workflow_copilot.workflow.model.parts import Workflow
from workflow_copilot.workflow.simulation.steps import LimitReached, Outcome, Simulation
from workflow_copilot.workflow.simulation.world import Question, Reply, World

_COMPLETED, _SKIPPED = RunStatus.RUN_STATUS_COMPLETED, RunStatus.RUN_STATUS_SKIPPED


class End(NamedTuple):
    """The last block that a test ran, and how often it ran that."""

    label: str
    executions: int


def complete(run: Run, workflow: Workflow) -> End | None:
    """Rewrite a test's record as that of a run which completed, in place. Returns where it ends, if that is early.

    A write that was held back counts as accepted, so that what it would have sent is compared too.
    """
    for index, recorded in enumerate(run.blocks):
        block = workflow.by_label.get(recorded.label)
        if block and recorded.status == _SKIPPED and writes(block):
            recorded.status = _COMPLETED
        elif recorded.status == _SKIPPED or (block is None and recorded.block_type == "terminate"):
            del run.blocks[index:]
            break
    else:
        return None
    run.status, labels = _COMPLETED, [recorded.label for recorded in run.blocks]
    for loop in run.blocks:
        if loop.status == RunStatus.RUN_STATUS_CANCELLED:
            loop.status = _COMPLETED
    return End(labels[-1], labels.count(labels[-1])) if labels else None


def simulate_up_to(end: End, world: World, simulate: Callable[[World], Simulation]) -> Simulation:
    """Simulate a run that is taken to be complete once it has come to `end`."""
    counting = _Counting(world, end.label, end.executions)
    whole = simulate(counting)
    steps = whole.steps[: counting.step_count]
    if counting.step_count is None or whole.ended_at in steps:
        return whole
    if any(step.unknown for step in steps):
        return Simulation(Outcome.UNKNOWN, whole.message, steps, None, min(whole.certain_steps, len(steps)))
    return Simulation(Outcome.COMPLETED, "It comes as far as the test did.", steps, None, len(steps))


@dataclass
class _Counting:
    world: World
    label: str
    left: int
    step_count: int | None = None

    def answer(self, question: Question) -> Reply:
        if self.step_count is not None:
            raise LimitReached("the test", "its last block")
        self.left -= question.block.label == self.label
        if not self.left:
            self.step_count = question.number + 1
        return self.world.answer(question)
