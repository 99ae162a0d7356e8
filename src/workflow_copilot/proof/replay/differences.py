"""Where a trial of a new text first differs from the real run: in its path, in what it sends, or in what it returns."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from workflow_copilot.proof.replay.questions import counted, spelled
from workflow_copilot.proof.replay.settings import has_webhook
from workflow_copilot.proof.replay.trials import Trial
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import clip_around_difference
from workflow_copilot.workflow.format.schema import COMMON_BLOCK_FIELDS, LOOP_TYPES
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.unknown import Unknown, map_leaves, to_json
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Status
from workflow_copilot.workflow.wording import Path, format_path, quote

VALUE_CHARS = 160

_ABSENT: Any = object()
_VERBS = {Status.COMPLETED: "complete", Status.FAILED: "fail", Status.TERMINATED: "terminate"}
# What these fields do shows in the simulation. Any other field of a block that asks nothing is compared as written.
_SIMULATED = COMMON_BLOCK_FIELDS.keys() - {"model"} | {
    *("code", "parameter_keys", "reason", "branch_conditions", "condition"),
    *("loop_blocks", "loop_variable_reference", "loop_over_parameter_key", "complete_if_empty"),
}


@dataclass(frozen=True)
class Difference:
    """A sentence that quotes no value, and the two sets of values that it is about, if any."""

    sentence: str
    then: Step | None = None
    now: Step | None = None
    values: tuple[dict[str, Any], dict[str, Any]] | None = None

    def with_values(self, redactor: RunRedactor) -> str:
        if not (self.values and self.now):
            return self.sentence
        path, *found = _first_unlike(*self.values, ())
        where = f"In {name_of(self.now)}, {format_path(path)}"
        if path[0] == "headers":  # Any header may be a secret.
            return f"{where} differs."
        before, after = (_show(whole, path, value, redactor) for whole, value in zip(self.values, found, strict=True))
        if before == after:
            return f"{where} would hold another secret."
        before, after = clip_around_difference(before, after, VALUE_CHARS)
        return f"{where} was {before} and would be {after}."


def first_difference(then: Trial, now: Trial) -> Difference | None:
    """None also if nothing differs up to a step from which the path is unknown."""
    certain = now.steps[: now.simulation.certain_steps]
    for number, (old, new) in enumerate(zip_longest(then.steps, certain)):
        if not (old and new and old.label == now.old_names.label(new.label)):
            would, did = f"go to {name_of(new)}" if new else "end", f"went to {name_of(old)}" if old else "ended"
            return Difference(f"It would {would} where the run {did}.", old, new)
        if difference := _in_fields(then, now, number):
            return difference
        if new.unknown:
            return None
        if difference := _in_ending(then, now, old, new):
            return difference
    return _in_outputs(then, now) if then is not now else None


def _in_fields(then: Trial, now: Trial, number: int) -> Difference | None:
    old, new = then.steps[number], now.steps[number]
    before, after = then.asked.get(number), now.asked.get(number)
    if before and after:
        return None if before.whole == after.whole else _between(old, new, before.parts, after.parts)
    blocks = then.block(old), now.block(new)
    if blocks[0].data == blocks[1].data or old.status is not new.status:
        return None
    fields = [{"block_type": block.type} | counted(block.data, block.shape, _SIMULATED) for block in blocks]
    return _between(old, new, *fields)


def _in_ending(then: Trial, now: Trial, old: Step, new: Step) -> Difference | None:
    if old.cause or new.cause:  # A loop that a block inside it ended differs, if at all, at that block.
        return None
    if old.status is not new.status:
        return Difference(
            f"{name_of(new)} {old.status.value} in the run, and would now {_VERBS[new.status]}.", old, new
        )
    ends_the_run = new is now.simulation.ended_at
    if ends_the_run == (old is then.simulation.ended_at):
        return None
    return Difference(
        f"The failure of {name_of(new)} would now {'end the run' if ends_the_run else 'be passed over'}.", old, new
    )


def _in_outputs(then: Trial, now: Trial) -> Difference | None:
    """A run returns the output of its last block, and sends every output to its webhook, by label."""
    to_webhook = has_webhook(now.workflow)
    top = [
        number for number, step in enumerate(now.steps) if not step.passes and step.label != now.workflow.finally_label
    ]
    first = 0 if to_webhook or not top else top[-1]
    for old, new in zip(then.steps[first:], now.steps[first:], strict=True):
        if to_webhook and old.label != new.label:
            return Difference(f"The webhook would get the output of {quote(old.label)} under another label.", old, new)
        # A conditional's output is about the workflow's own labels and expressions.
        if new.block_type == "conditional" and not to_webhook:
            continue
        if difference := _between(old, new, {"output": _returned(old)}, {"output": _returned(new)}):
            return difference
    return None


def _returned(step: Step) -> Any:
    """Its output, in which one unknown part is like another: on the same path, they come from the same answers."""
    if step.block_type in LOOP_TYPES:  # The rest of a loop's output is that of its steps.
        return step.loop_values
    if step.output is NO_OUTPUT:
        return None
    return map_leaves(
        step.output, lambda leaf: "<unknown>" if isinstance(leaf, Unknown) and not leaf.is_secret else leaf
    )


def _between(old: Step, new: Step, before: dict[str, Any], after: dict[str, Any]) -> Difference | None:
    for name in before | after:
        if spelled(before.get(name)) != spelled(after.get(name)):
            return Difference(f"In {name_of(new)}, {format_path([name])} differs.", old, new, (before, after))
    return None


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


def _show(parts: dict[str, Any], path: Path, value: Any, redactor: RunRedactor) -> str:
    """It is masked in its place, since what is around a value can make it a secret."""
    if value is _ABSENT:
        return "absent"
    whole = parse(to_json(parts))
    masked = redactor.data(whole)
    try:
        for key in path:
            whole, masked = whole[key], masked[key]
    except (LookupError, TypeError):  # A key on the way is itself a secret.
        return "a secret"
    return "a secret" if masked == 0 != whole else redactor.text(to_json(masked))


def name_of(step: Step) -> str:
    return quote(step.label) + (f" (pass {', '.join(map(str, step.passes))})" if step.passes else "")
