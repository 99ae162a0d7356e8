"""Replays a run on the text that really ran. So the simulator is checked against the engine on every use."""

import re
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Any

from workflow_copilot.proof.replay.memory import Exchange
from workflow_copilot.proof.replay.questions import Questions
from workflow_copilot.proof.replay.record import CUT, STARS, CannotTell, Execution
from workflow_copilot.workflow.model.parts import Block, Workflow
from workflow_copilot.workflow.secrets.redact import REDACTED, matches_redacted
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation, Step
from workflow_copilot.workflow.simulation.unknown import Unknown, matches
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Answer, Question, Response, Result
from workflow_copilot.workflow.wording import quote

_SKYVERNS_MASK = re.compile(rf"{re.escape(STARS)}|placeholder_\w+")


@dataclass
class Rerun:
    """The world in which each execution gets the answer that it got."""

    workflow: Workflow
    executions: list[Execution]

    def __post_init__(self) -> None:
        self.questions = Questions(self.workflow)
        self.exchanges: list[Exchange] = []

    def answer(self, question: Question) -> Answer:
        number, block = question.number, question.block
        if number >= len(self.executions) or self.executions[number].label != block.label:
            return Unknown("the run did not come to it here")
        if (asked := self.questions.read(question)) is None:
            return None
        if asked.depends_on_a_cut:
            return Unknown(CUT)
        execution = self.executions[number]
        answer = self._recorded(question, execution)
        self.exchanges.append(Exchange(asked, answer, question.passes, execution.seconds))
        return answer

    def _recorded(self, question: Question, execution: Execution) -> Response | Result:
        block = question.block
        if question.request:
            return execution.response()
        if block.type == "while_loop":
            return Result({"passes": self._passes(block, question.number)})
        if block.type == "for_loop":
            items = execution.loop_values
            return Result({"loop_values": items}) if isinstance(items, list | Unknown) else execution.result(NO_OUTPUT)
        if block.type == "conditional":
            taken = execution.output.get("branch_index") if isinstance(execution.output, dict) else None
            is_a_branch = type(taken) is int and 0 <= taken < len(block.branches or ())
            return execution.result({"branch_index": taken} if is_a_branch else NO_OUTPUT)
        return execution.result(execution.output)

    def _passes(self, loop: Block, number: int) -> int:
        inner = {block.label for block in loop.walk()[1:]}
        labels = list(takewhile(inner.__contains__, (execution.label for execution in self.executions[number + 1 :])))
        return labels.count(labels[0]) if labels else 0

    def confirm(self, simulation: Simulation, outcome: Outcome) -> None:
        """Raises CannotTell, unless the simulation took the recorded path, sent the same and ended so."""
        is_unknown = simulation.outcome is Outcome.UNKNOWN
        steps = simulation.steps[: simulation.certain_steps]
        for step, execution in zip_longest(steps, self.executions[: len(steps)] if is_unknown else self.executions):
            if problem := _disagreement(step, execution, is_finished=not is_unknown):
                raise CannotTell(f"Replayed on the version that ran, {problem}.")
        if is_unknown:
            doubt = steps[-1]
            raise CannotTell(f"It cannot be told from {doubt} on: {doubt.unknown}.")
        if simulation.outcome is not outcome:
            ends = simulation.outcome.value
            raise CannotTell(f"Replayed on the version that ran, it ends as {ends}, but the run {outcome.value}.")


def _disagreement(step: Step | None, execution: Execution | None, *, is_finished: bool) -> str:
    if step is None or execution is None or step.label != execution.label:
        ours, theirs = (f"goes to {quote(side.label)}" if side else "ends" for side in (step, execution))
        return f"it {ours} where the record {theirs}"
    if is_finished and step.status is not execution.status:
        return f"{quote(step.label)} ends as {step.status.value}, but in the run it {execution.status.value}"
    if (request := step.request) and isinstance(recorded := execution.output, dict):
        sent = {"url": request.url, "headers": request.headers}
        sent |= {} if request.method == "GET" else {"body": request.body}
        if str(recorded.get("request_method", request.method)).upper() != request.method:
            return f"the request of {quote(step.label)} differs from the recorded one in its method"
        for part, value in sent.items():
            if not _fits(recorded.get(f"request_{part}", value), value):
                return f"the request of {quote(step.label)} differs from the recorded one in its {part}"
    return ""


def _fits(recorded: Any, ours: Any) -> bool:
    """Whether the record can be of this value. A mask in it stands for any secret in the same place."""
    if recorded == ours:
        return True
    if isinstance(recorded, dict) and isinstance(ours, dict):
        return recorded.keys() == ours.keys() and all(_fits(item, ours[key]) for key, item in recorded.items())
    if isinstance(recorded, list) and isinstance(ours, list):
        return len(recorded) == len(ours) and all(map(_fits, recorded, ours))
    if isinstance(recorded, str) and not isinstance(ours, Unknown):
        return matches_redacted(_SKYVERNS_MASK.sub(REDACTED, recorded), ours)
    return matches(recorded, ours) is not False
