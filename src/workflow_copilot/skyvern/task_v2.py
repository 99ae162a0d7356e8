"""Folds the steps of each task_v2 in a timeline back into one execution of the workflow's own block.

Skyvern carries out a task_v2 as a child run. The timeline shows that run's blocks, the steps, in its place, under
random labels and with the planner's thoughts between them. It never shows the block's own label, status or output.

Those are in the run's outputs, and for each pass of a loop in the loop's output. Both list them in the order in which
the blocks ended. A thought names its child run and its task, and an output names its task, which ties the two together.
A task that failed before its first thought is placed by that order. One that has no output, because it is under way or
was cut off, is folded too, but gets no label.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.workflow.format.schema import LOOP_TYPES

TASK_V2 = "task_v2"
CHILD_RUN = "block_workflow_run_id"
STEP_LABEL = re.compile(
    r"(goto_url|navigation|data_extraction|compute|loop|task_in_loop|extraction_task_for_loop)_[A-Za-z0-9]{5}"
)
"""The form of a step's label. A user's own label can have it too, as `loop_items` does."""

_ENDED_BY_TASK = re.compile(r"task_v2 block (failed|terminated|timed out)\. (?:failure reason|Reason): ?(.*)", re.S)
_WENT_WRONG = ("failed", "terminated", "timed_out")


class BlockOutput(NamedTuple):
    label: str
    value: Any

    @property
    def task_id(self) -> str:
        """The id of the task, if this is the output of a task_v2."""
        task_id = as_text(as_mapping(self.value).get("task_id"))
        return task_id if task_id.startswith("tsk_v2_") else ""


def outputs_of_run(state: Json) -> list[BlockOutput]:
    """List the last output of each block, in the order in which the blocks first ended."""
    outputs = as_mapping(state.get("output") or state.get("outputs")).items()
    return [BlockOutput(as_text(key[:-7]), value) for key, value in outputs if key.endswith("_output")]


def outputs_of_loop(loop_output: object) -> list[BlockOutput]:
    """List the outputs of a loop's blocks, pass after pass."""
    items = [as_mapping(item) for one_pass in as_list(loop_output) for item in as_list(one_pass)]
    keys = (as_text(as_mapping(item.get("output_parameter")).get("key")) for item in items)
    return [BlockOutput(key[:-7], item.get("output_value")) for key, item in zip(keys, items, strict=True)]


def ending_in(error: str) -> tuple[str, str] | None:
    """Return the status and the reason of the task_v2 that ended a run, if the run's error says that one did."""
    found = _ENDED_BY_TASK.match(error)
    return (found[1].replace(" ", "_"), found[2]) if found else None


@dataclass(eq=False)
class _Node:
    """One execution in the folded timeline."""

    block: Json
    children: list["_Node"] = field(default_factory=list)
    """The executions inside it, oldest first."""

    @property
    def label(self) -> str:
        return as_text(self.block.get("label"))

    @property
    def is_task(self) -> bool:
        return self.block.get("block_type") == TASK_V2

    @property
    def is_loop(self) -> bool:
        return as_text(self.block.get("block_type")) in LOOP_TYPES

    @property
    def key(self) -> str:
        """What finds its output: a task's id, or else the label. It is empty for a task that had no thought."""
        return (as_text(self.block.get("task_id")) if self.is_task else "") or self.label

    def take(self, output: BlockOutput) -> "_Node":
        """Fill in a task from its output."""
        self.block |= {"label": output.label, "task_id": output.task_id, "output": output.value}
        self.block |= {name: output.value.get(name) for name in ("status", "failure_reason")}
        return self

    def walk(self) -> Iterator["_Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def to_entry(self) -> Json:
        return {"block": self.block, "children": [child.to_entry() for child in reversed(self.children)]}


def fold(state: Json, timeline: Sequence[Json]) -> list[Json]:
    """Return the timeline of a run's latest attempt, with one entry for each task_v2. Folding again changes nothing.

    That entry's block has the actions of all its steps, and the id of the child run under `CHILD_RUN`.
    """
    entries, run_id = _latest_attempt(state, timeline), as_text(state.get("run_id") or state.get("workflow_run_id"))
    outputs = outputs_of_run(state)
    if run_id.startswith("tsk_"):  # This is a task that was started by itself, so the steps are its own blocks.
        return entries
    if not any(output.task_id for output in outputs) and not any(_child_run(one, run_id) for one in _all(entries)):
        return entries

    top = _Node({}, _gather(entries, run_id))
    # A block of another type can hand a task's output on as its own.
    others = {node.label for node in top.walk() if not node.is_task}
    last_outputs, tasks = dict(outputs), {one.task_id: one for one in outputs if one.label not in others}
    in_loops: set[str] = set()
    for node in top.walk():
        if node.is_task and not node.label and node.key and node.key in tasks:
            node.take(tasks[node.key])
    for loop in [node for node in top.walk() if node.is_loop]:
        _match(loop, outputs_of_loop(loop.block.get("output") or last_outputs.get(loop.label)), others)
        in_loops.update(node.label for child in loop.children for node in child.walk())
    _match(top, [output for output in outputs if output.label not in in_loops], others)

    *_, last = top.walk()
    if last.is_task and not last.label:
        last.block["status"], last.block["failure_reason"] = _ending_without_output(state, last.block)
    return list(top.to_entry()["children"])


def _latest_attempt(state: Json, timeline: Sequence[Json]) -> list[Json]:
    entries = [as_mapping(entry) for entry in timeline]
    shown = entries[0].get("attempt") if entries else None
    # An attempt in which a task failed at once has no entry at all.
    if isinstance(shown, int) and isinstance(attempt := state.get("attempt"), int) and attempt > shown:
        return []
    return [entry for entry in entries if entry.get("attempt") == shown]


def _all(entries: list[Json]) -> Iterator[Json]:
    """Yield the entries and those inside them, oldest first."""
    pending = list(entries)
    while pending:
        yield (entry := pending.pop())
        pending += map(as_mapping, as_list(entry.get("children")))


def _child_run(entry: Json, run_id: str) -> str:
    """Return the id of the child run to which a step or a thought belongs, or "" for a block of the run itself."""
    block = as_mapping(entry.get("block"))
    owner = as_text((block or as_mapping(entry.get("thought"))).get("workflow_run_id"))
    return owner if owner != run_id and (not block or STEP_LABEL.fullmatch(as_text(block.get("label")))) else ""


def _gather(entries: list[Json], run_id: str) -> list[_Node]:
    """Turn entries into nodes, oldest first, with one node for all the entries of each child run."""
    groups: dict[object, list[Json]] = {}
    for entry in reversed(entries):
        groups.setdefault(_child_run(entry, run_id) or len(groups), []).append(entry)
    nodes = []
    for child_run, group in groups.items():
        if isinstance(child_run, str):
            nodes.append(_Node(_task_of(child_run, list(_all(group[::-1])))))
        elif block := as_mapping(group[0].get("block")):
            children = [as_mapping(child) for child in as_list(group[0].get("children"))]
            nodes.append(_Node(dict(block), _gather(children, run_id)))
    return nodes


def _task_of(child_run: str, entries: list[Json]) -> Json:
    """Make one block, as yet without a label or a status, of a child run's steps and thoughts."""
    steps = [step for entry in entries if (step := as_mapping(entry.get("block")))]
    thoughts = [thought for entry in entries if (thought := as_mapping(entry.get("thought")))]
    return {
        "block_type": TASK_V2,
        CHILD_RUN: child_run,
        "task_id": next((as_text(thought.get("task_id")) for thought in thoughts), ""),
        "url": next((step["url"] for step in reversed(steps) if step.get("url")), None),
        "actions": [action for step in reversed(steps) for action in _actions_of(step)],
        "created_at": min(as_text(part.get("created_at")) for part in steps + thoughts),
        "modified_at": max(as_text(part.get("modified_at")) for part in steps + thoughts),
    }


def _actions_of(step: Json) -> list[Any]:
    """List a step's actions, newest first. If it went wrong and has none, as when a page does not load, it is one."""
    actions = as_list(step.get("actions"))
    if actions or step.get("status") not in _WENT_WRONG:
        return actions
    return [{"action_type": step.get("block_type"), "status": step["status"], "response": step.get("failure_reason")}]


def _match(scope: _Node, outputs: list[BlockOutput], others: set[str]) -> None:
    """Give the tasks of the top level, or of one loop, their outputs, and add those that the timeline does not show."""
    keys = [output.label if output.label in others else output.task_id or output.label for output in outputs]
    done = 0
    without_id: list[_Node] = []

    def place_outputs_until(end: int, siblings: list[_Node], index: int) -> None:
        tasks = [output for output in outputs[done:end] if output.task_id and output.label not in others]
        if len(without_id) < len(tasks):  # Some left no trace, so whose steps these are cannot be told.
            for node in without_id:
                node.block = {"block_type": TASK_V2}
        for node, output in zip(without_id, tasks, strict=False):
            node.take(output)
        siblings[index:index] = [_Node({"block_type": TASK_V2}).take(output) for output in tasks[len(without_id) :]]
        without_id.clear()

    unended = None
    for siblings, node in list(_in_scope(scope)):
        if not node.key:
            without_id.append(node)
            continue
        try:
            position = keys.index(node.key, done)
        except ValueError:
            unended = (siblings, node) if node.is_task or node.block.get("status") == "running" else unended
            continue
        if position > done or without_id:
            place_outputs_until(position, siblings, siblings.index(node))
        if node.is_task and not node.label:
            node.take(outputs[position])
        done, unended = position + 1, None
    # What has an output came before a block that has not ended.
    siblings, index = (unended[0], unended[0].index(unended[1])) if unended else (scope.children, len(scope.children))
    place_outputs_until(len(outputs), siblings, index)


def _in_scope(parent: _Node) -> Iterator[tuple[list[_Node], _Node]]:
    """Yield the executions that are inside `parent` but in no further loop, each with the list that holds it."""
    for node in parent.children:
        yield parent.children, node
        if not node.is_loop:
            yield from _in_scope(node)


def _ending_without_output(state: Json, task: Json) -> tuple[str, str]:
    """Tell from the run's own state how its last block, a task with no output, stands."""
    status, ended = as_text(state.get("status")), as_text(state.get("finished_at"))
    if status == "running" or (ended and as_text(task.get("created_at")) > ended):  # The latter is a finally block.
        return "running", ""
    error = as_text(state.get("failure_reason"))
    return (status, error) if status in ("canceled", "timed_out") else ending_in(error) or ("", "")
