"""Compares what code returns on recorded pages with what the blocks that it stands in for returned.

Those blocks may be more or fewer, so data is compared by its values: an extraction gives its `extracted_information`,
the passes of a loop may come as one list, and code may wrap or combine the data of several blocks.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from workflow_copilot.proof.replay.divergence import Divergence, compare_outputs, compare_parts, has_webhook
from workflow_copilot.proof.replay.record import NOT_RECORDED
from workflow_copilot.proof.replay.request_keys import canonical_json
from workflow_copilot.proof.replay.trials import Trial
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.model.blocks import TASK_TYPES
from workflow_copilot.workflow.model.shapes import EXTRACTED
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.unknown import Unknown, map_leaves, matches
from workflow_copilot.workflow.simulation.world import NO_OUTPUT

STEERING_TYPES = LOOP_TYPES | {"conditional"}
"""The blocks that only decide which others run. Their outputs hold no data of their own."""


@dataclass
class _Data:
    """The data that one block gave, in each of some executions."""

    step: Step
    values: list[Any]

    @property
    def forms(self) -> list[Any]:
        """The ways in which another block might give the same data at once, the likeliest first."""
        values = self.values
        if len(values) == 1:
            return [values[0], values]
        if all(isinstance(value, list) for value in values):
            return [[item for value in values for item in value], values]
        name, *other_names = set(map(_only_list, values))
        if name is not None and not other_names:
            return [{name: [item for value in values for item in value[name]]}, values]
        return [values]

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in self.values)

    def holds(self, wanted: "_Data") -> bool:
        return any(
            _holds(outer, inner) or (isinstance(inner, dict) and _same([outer], list(inner.values())))
            for outer in self.forms
            for inner in wanted.forms
        )

    def difference_from(self, wanted: "_Data") -> Divergence | None:
        pairs = [(before, after) for before in wanted.forms for after in self.forms]
        before, after = next((pair for pair in pairs if type(pair[0]) is type(pair[1])), pairs[0])
        return compare_parts(wanted.step, self.step, {"output": before}, {"output": after})


def with_the_same_blocks(then: Trial, now: Trial, on_pages: Collection[Step]) -> Divergence | None:
    """Compare what two trials with one path return. Only code has changed, so even the shapes must be the same."""
    returned = set(now.steps if has_webhook(now.workflow) else _last_steps(now)).intersection(on_pages)
    for old, new in zip(then.steps, now.steps, strict=True):
        if new in returned and not _same(before := _output(old), after := _output(new)):
            return compare_parts(old, new, {"output": before}, {"output": after})
    return compare_outputs(then, now, but=on_pages)


def with_other_blocks(
    then: Trial, now: Trial, replaced: Collection[Step], on_pages: Collection[Step]
) -> Divergence | None:
    """Compare the data of two trials' last blocks. `replaced` are the steps whose work those `on_pages` now do."""
    wanted, given = _data_of(then, _last_steps(then)), _data_of(now, _last_steps(now))
    for one in wanted:
        if not any(data.holds(one) for data in given) and (given or not one.is_empty):
            return _nearest(one, given or [_Data(_last_steps(now)[-1], [None])])
    if len(given) != 1 or (not wanted and given[0].step in on_pages):
        return None
    # The last block may also give what earlier blocks read, but nothing more.
    known = {one.step.label: one for one in (*_data_of(then, replaced), *wanted) if given[0].holds(one)}
    if _size(given[0].values) <= sum(_size(one.values) for one in known.values()):
        return None
    return given[0].difference_from(wanted[-1] if wanted else _Data(then.steps[-1], [None]))


def of_replaced_blocks(
    then: Trial, now: Trial, replaced: Collection[Step], on_pages: Collection[Step]
) -> Divergence | None:
    """Look for the data of each replaced block among what the code gives.

    Data that later blocks use is judged by what those send, so code may give it in another shape. Data that none uses
    was read only to be among the run's outputs.
    """
    given = _data_of(now, [step for step in now.steps if step.block_type == "code"])
    for one in _data_of(then, replaced):
        if one.is_empty or any(data.holds(one) for data in given):
            continue
        if alike := [data for data in given if data.step in on_pages and _shape(data) == _shape(one)]:
            return _nearest(one, alike)
        block = then.block(one.step)
        if not any(f"{source.label}_output" in then.workflow.source.text for source in (block, *block.loops)):
            return _nearest(one, given or [_Data(step, [None]) for step in on_pages])
    return None


def _last_steps(trial: Trial) -> list[Step]:
    """List the steps of the last top-level block, not counting a conditional, a wait or the finally block."""
    last = trial.steps[:1]
    for step in trial.steps[1:]:
        if step.passes:
            last.append(step)
        elif step.label == trial.workflow.finally_label:
            break
        elif step.block_type not in ("conditional", "wait"):
            last = [step]
    return last


def _data_of(trial: Trial, steps: Iterable[Step]) -> list[_Data]:
    found: dict[str, _Data] = {}
    for step in steps:
        is_a_plain_task = step.block_type in TASK_TYPES and not trial.block(step).data.get("data_extraction_goal")
        if not (step.block_type in (*STEERING_TYPES, "wait") or is_a_plain_task or step.has_problem):
            output = _output(step)
            data = output.get(EXTRACTED, output) if isinstance(output, dict) else output
            found.setdefault(step.label, _Data(step, [])).values.append(data)
    # That an extraction found nothing is data. That code returns nothing is not.
    return [one for one in found.values() if one.step.block_type in TASK_TYPES or not one.is_empty]


def _output(step: Step) -> Any:
    """Return a step's output as a run's record would show it, without the files that only a real download lists."""
    output = step.output
    if step.block_type != "code":
        return None if output is NO_OUTPUT else output
    if isinstance(output, dict):
        output = {name: value for name, value in output.items() if not str(name).startswith("downloaded_file")}
    if isinstance(output, Unknown):
        return None if output.reason.startswith(NOT_RECORDED) else output
    return None if output is NO_OUTPUT or output == {} else output


def _nearest(wanted: _Data, given: list[_Data]) -> Divergence | None:
    """Describe how the data that has the most field names in common with `wanted` differs from it."""
    names = set(_names(wanted.values))
    return max(reversed(given), key=lambda data: len(names & set(_names(data.values)))).difference_from(wanted)


def _same(one: Any, other: Any) -> bool:
    return canonical_json(one) == canonical_json(other) or matches(one, other) is True


def _holds(outer: Any, inner: Any) -> bool:
    """Whether `inner` is `outer`, or some of its fields, or lies within one of them."""
    if not isinstance(outer, dict):
        return _same(outer, inner)
    if isinstance(inner, dict) and all(name in outer and _same(outer[name], value) for name, value in inner.items()):
        return True
    return any(_holds(value, inner) for value in outer.values())


def _only_list(value: Any) -> str | None:
    """Return the name of a mapping's only field, if that is a list."""
    fields = list(value.items()) if isinstance(value, dict) else []
    return fields[0][0] if len(fields) == 1 and isinstance(fields[0][1], list) else None


def _shape(data: _Data) -> str:
    return canonical_json(map_leaves(data.forms[0], lambda leaf: type(leaf).__name__))


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return 1


def _names(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names(item)
