"""Checks `always` rules on the steps of a run, whether simulated or real.

The run's variables are built up again from its steps' outputs, so a rule sees what a template of the next block would.
"""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...format.schema import LOOP_TYPES, LOOP_VARIABLES
from ...model.analysis import Analysis
from ...model.loops import source_key
from ...secrets.redact import SKYVERNS_MASK
from ...wording import quote
from ..conditions import Answer, evaluate
from ..steps import Outcome, Simulation, Step
from ..unknown import Unknown, map_leaves
from ..variables import Variables
from ..world import NO_OUTPUT, Status
from .rules import Rule

MAX_SECONDS = 2
"""The time for all checks of one rule in one run."""
MASKED = "the value is a secret, of which only a mask is known"

_MASK = re.compile(f"__MASKED_|{SKYVERNS_MASK.pattern}")
"""It matches our own marks for a secret, and Skyvern's."""


@dataclass(frozen=True)
class RuleCheck:
    """How one rule fared in one run: the first check that broke it, or else the first undecided, or else any."""

    rule: Rule
    answer: Answer
    step: Step | None
    """The step after which it was checked, or None for the end of the run."""

    @property
    def is_broken(self) -> bool:
        return self.answer.is_true is False

    @property
    def holds(self) -> bool:
        return self.answer.is_true is True

    def __str__(self) -> str:
        """Say that the rule is broken, and where. This quotes none of the run's data."""
        where = f"after {self.step}" if self.step else "at the end of the run"
        why = f": {self.answer.reason}" if self.answer.reason else ""
        return f"the rule {quote(self.rule.name)} does not hold {where}{why}"


def check_rules(
    rules: Sequence[Rule], workflow: Analysis, parameters: Mapping[str, Any], simulation: Simulation
) -> dict[str, RuleCheck]:
    """Check the rules that fit the workflow. The result, by name, lacks those that the run surely never came to."""
    fitting = [rule for rule in rules if not rule.misfit(workflow)]
    return _Checker(fitting, workflow, parameters).check(simulation) if fitting else {}


class _Checker:
    def __init__(self, rules: list[Rule], workflow: Analysis, parameters: Mapping[str, Any]) -> None:
        self._rules, self._workflow, self._parameters = rules, workflow, parameters
        self._after: dict[str | None, list[Rule]] = {}
        for rule in rules:
            block = rule.block_in(workflow)
            self._after.setdefault(block.label if block else None, []).append(rule)
        self._variables = Variables(workflow, parameters)
        self._found: dict[str, RuleCheck] = {}
        self._seconds = {rule.name: 0.0 for rule in rules}
        self._unmasked: dict[str, tuple[Any, Any]] = {}

    def check(self, simulation: Simulation) -> dict[str, RuleCheck]:
        certain, attempt = set(simulation.steps[: simulation.certain_steps]), 0
        doubted = next((step for step in simulation.steps if step.unknown), None)
        for step in _as_they_ended(simulation.steps):
            if step.unknown or step not in certain:
                break
            if step.attempt != attempt:
                attempt, self._variables = step.attempt, Variables(self._workflow, self._parameters)
            if step.output is not NO_OUTPUT:
                self._variables.set_output(self._workflow.by_label[step.label], step.output)
            if step.status is Status.COMPLETED:
                self._check_after(step)
        else:
            if not doubted and simulation.outcome is Outcome.COMPLETED:
                self._check_after(None)
        if doubted:
            self._leave_undecided(doubted)
        return {rule.name: self._found[rule.name] for rule in self._rules if rule.name in self._found}

    def _leave_undecided(self, doubted: Step) -> None:
        """Mark each rule as undecided whose block may still come, once the run's path is uncertain."""
        at, answer = self._workflow.by_label[doubted.label], Answer(None, f"at {doubted}, {doubted.unknown}")
        for rule in self._rules:
            block = rule.block_in(self._workflow)
            is_past = block and rule.name in self._found and not block.loops and block not in at.loops
            if not is_past:
                self._keep(RuleCheck(rule, answer, doubted))

    def _check_after(self, step: Step | None) -> None:
        for rule in self._after.get(step.label if step else None, ()):
            earlier = self._found.get(rule.name)
            if earlier and (earlier.is_broken or earlier.answer.stopped):
                continue
            began = time.monotonic()
            if self._seconds[rule.name] > MAX_SECONDS:
                answer = Answer(None, f"it was stopped at the limit of {MAX_SECONDS} seconds", stopped=True)
            elif "__MASKED_" in rule.that:
                answer = Answer(None, MASKED)
            else:
                answer = evaluate(rule.that, self._values(rule, step))
            self._seconds[rule.name] += time.monotonic() - began
            self._keep(RuleCheck(rule, answer, step))

    def _keep(self, check: RuleCheck) -> None:
        earlier = self._found.get(check.rule.name)
        if not earlier or (not earlier.is_broken and not check.holds and (earlier.holds or _is_final(check))):
            self._found[check.rule.name] = check

    def _values(self, rule: Rule, step: Step | None) -> dict[str, Any]:
        values = self._variables.seen_by(None, rule.names)
        for name in rule.names if step and step.passes else ():
            values |= self._from_loops(name, step)
        return {name: self._without_masks(name, value) for name, value in values.items()}

    def _from_loops(self, name: str, step: Step | None) -> dict[str, Any]:
        """Look up a name that a loop around the step gives: its item, its index, or a context parameter of its list."""
        parameter = self._workflow.by_key.get(name)
        while step and step.loop:
            item = _item_of(step, step.loop)
            if name in LOOP_VARIABLES:
                return {name: item if name != "current_index" or step.loop.unknown else step.passes[-1]}
            source = source_key(self._workflow, self._workflow.by_label[step.loop.label])
            if parameter and parameter.type == "context" and parameter.text("source_parameter_key") == source:
                return {name: item} if not isinstance(item, dict) else {name: item[name]} if name in item else {}
            step = step.loop
        return {}

    def _without_masks(self, name: str, value: Any) -> Any:
        """Make each masked text in a value unknown. A large output may be read in every pass, so this is remembered."""
        if name not in self._unmasked or self._unmasked[name][0] is not value:
            self._unmasked[name] = value, map_leaves(value, _unknown_if_masked)
        return self._unmasked[name][1]


def _is_final(check: RuleCheck) -> bool:
    return check.is_broken or check.answer.stopped


def _unknown_if_masked(leaf: Any) -> Any:
    return Unknown(MASKED, is_text=True, is_secret=True) if isinstance(leaf, str) and _MASK.search(leaf) else leaf


def _item_of(step: Step, loop: Step) -> Any:
    if loop.block_type == "while_loop" and not loop.unknown:
        return None
    items, index = loop.loop_values or [], step.passes[-1]
    return items[index] if index < len(items) else Unknown(f"the items of {loop} are not known")


def _as_they_ended(steps: list[Step]) -> Iterator[Step]:
    """Reorder steps, so that a loop comes after its passes."""
    begun: list[Step] = []
    for step in steps:
        while len(begun) > len(step.passes):
            yield begun.pop()
        if step.block_type in LOOP_TYPES:
            begun.append(step)
        else:
            yield step
    yield from reversed(begun)
