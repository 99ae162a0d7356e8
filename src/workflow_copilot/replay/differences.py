"""Where a simulation first parts from the real run."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from workflow_copilot.replay.questions import Asked, spelled
from workflow_copilot.runs.scrubbing import Scrubber
from workflow_copilot.workflow.secrets.data import parse
from workflow_copilot.workflow.simulation.steps import Simulation, Step
from workflow_copilot.workflow.simulation.unknown import to_json
from workflow_copilot.workflow.simulation.world import Status
from workflow_copilot.workflow.wording import Path, format_path, quote

VALUE_CHARS = 160

_ABSENT: Any = object()
_VERBS = {Status.COMPLETED: "complete", Status.FAILED: "fail", Status.TERMINATED: "terminate"}


@dataclass(frozen=True)
class Trace:
    simulation: Simulation
    asked: dict[int, Asked]
    """By the number of the step."""

    def sent(self) -> list[str]:
        steps = self.simulation.steps
        return [asked.whole for number, asked in self.asked.items() if asked.is_write or steps[number].request]


@dataclass(frozen=True)
class Parting:
    """The first steps that differ. One of them is None where that side has ended."""

    then: Step | None
    now: Step | None
    is_same_block: bool
    sent_then: Asked | None
    sent_now: Asked | None

    def describe(self, scrubber: Scrubber) -> str:
        then, now = self.then, self.now
        if not (then and now and self.is_same_block):
            would = f"go to {_name(now)}" if now else "end"
            return f"It would {would} where the run {f'went to {_name(then)}' if then else 'ended'}."
        if self.sent_then and self.sent_now and self.sent_then.whole != self.sent_now.whole:
            path, before, after = _first_unlike(self.sent_then.parts, self.sent_now.parts, ())
            if path[:1] == ("headers",):
                return f"In {_name(now)}, {format_path(path)} differs."  # Any header may be a secret.
            shown = (_show(self.sent_then, path, before, scrubber), _show(self.sent_now, path, after, scrubber))
            return f"In {_name(now)}, {format_path(path)} was {shown[0]} and would be {shown[1]}."
        if then.status is now.status:
            return f"It would treat the failure of {_name(now)} otherwise."
        return f"{_name(now)} {then.status.value} in the run, and would now {_VERBS[now.status]}."


def first_parting(then: Trace, now: Trace, old_labels: dict[str, str]) -> Parting | None:
    certain = now.simulation.steps[: now.simulation.certain_steps]
    for number, (old, new) in enumerate(zip_longest(then.simulation.steps, certain)):
        sent_then, sent_now = then.asked.get(number), now.asked.get(number)
        is_same_block = bool(old and new and old.label == old_labels.get(new.label, new.label))
        sends_the_same = not (sent_then and sent_now) or sent_then.whole == sent_now.whole
        if is_same_block and sends_the_same and new.unknown:
            return None
        if not (is_same_block and sends_the_same and _end_alike(old, new, then.simulation, now.simulation)):
            return Parting(old, new, is_same_block, sent_then, sent_now)
    return None


def _end_alike(old: Step, new: Step, then: Simulation, now: Simulation) -> bool:
    if old.cause or new.cause:  # A loop that a block inside it ended differs, if at all, at that block.
        return True
    return old.status is new.status and (old is then.ended_at) == (new is now.ended_at)


def _first_unlike(before: Any, after: Any, path: Path) -> tuple[Path, Any, Any]:
    pairs: list[tuple[Any, Any, Any]] = []
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = [(key, before.get(key, _ABSENT), after.get(key, _ABSENT)) for key in before | after]
    elif isinstance(before, list) and isinstance(after, list):
        pairs = [(index, *items) for index, items in enumerate(zip_longest(before, after, fillvalue=_ABSENT))]
    for key, old, new in pairs:
        if spelled(old) != spelled(new):
            return _first_unlike(old, new, (*path, key))
    return path, before, after


def _show(asked: Asked, path: Path, value: Any, scrubber: Scrubber) -> str:
    """It is masked in its place, since what is around a value can make it a secret."""
    if value is _ABSENT:
        return "absent"
    whole = parse(to_json(asked.parts))
    masked = scrubber.data(whole)
    try:
        for key in path:
            whole, masked = whole[key], masked[key]
    except (LookupError, TypeError):  # A key on the way is itself a secret.
        return "a secret"
    return "a secret" if masked == 0 != whole else scrubber.show(to_json(masked), VALUE_CHARS)


def _name(step: Step) -> str:
    return quote(step.label) + (f" (pass {', '.join(map(str, step.passes))})" if step.passes else "")
