"""Measures one run: each block's time, and from Skyvern its model's steps, tokens and actions.

That takes two requests for the run and one for each task. The steps include those that Skyvern cancelled, and the
planner's thoughts of a task_v2. Only numbers and hashes are kept, and they are erased with the run.
"""

import ast
import contextlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from pydantic import BaseModel

from workflow_copilot.json_input import Json
from workflow_copilot.runs.costs.fingerprints import MAX_CHARS, Fingerprint, Inputs, digest, fingerprints_of
from workflow_copilot.runs.fetch import fold
from workflow_copilot.skyvern import parallel
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.skyvern.run_json import read_status, read_time, walk
from workflow_copilot.skyvern.task_v2 import CHILD_RUN, TASK_V2
from workflow_copilot.v1.activity_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_SKIPPED, BlockRun, Run
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.model.fallbacks import MODEL_DRIVEN_TYPES
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.simulation.unknown import leaves

MAX_PASSES = 10
"""The steps and actions of a block in a loop are read for this many of its executions in each run."""
MAX_VALUES = 200
"""How many values of one output or item count as inputs."""


class Execution(BaseModel):
    label: str
    block_type: str
    has_failed: bool
    seconds: float | None = None
    model_steps: int | None = None
    """This is None, like the tokens and the dollars, if Skyvern was not asked or did not tell."""
    tokens: int | None = None
    dollars: float | None = None
    fingerprints: list[Fingerprint] | None = None


class Measure(BaseModel):
    """What one run cost. Its JSON is stored in `run_costs`, and holds no text of a page or an input."""

    inputs: str
    """A hash of the run's inputs."""
    executions: list[Execution]


def of_record(run: Run) -> bytes:
    """Measure a run by what is stored of it, which is only its times."""
    return _packed(run, [_timed(block) for block in run.blocks if block.status != RUN_STATUS_SKIPPED])


async def fetch(workers: Workers, skyvern: Skyvern, run: Run) -> bytes | None:
    """Measure a run in Skyvern, with one request for each task. Returns None if it is absent. Raises ServiceError."""
    if not (found := await skyvern.get_run_with_timeline(run.run_id, run.engine_workflow_id)):
        return None
    state, timeline = found
    folded = fold(state, timeline)
    tasks = await workers.run(_tasks_to_read, timeline, folded)
    task_ids = list(dict.fromkeys(task for ids in tasks.values() for task in ids))
    steps = dict(zip(task_ids, await parallel.map_calls(skyvern.list_steps, task_ids), strict=True))
    by_execution = {index: [step for task in ids for step in steps[task]] for index, ids in tasks.items()}
    return await workers.run(_of_timeline, run, timeline, folded, by_execution)


def _tasks_to_read(timeline: list[Json], folded: list[Json]) -> dict[int, list[str]]:
    """Return the ids of the tasks of each execution that is to be measured, by its place in the run."""
    parts, tasks = [block for block, _ in walk(timeline)], {}
    passes: Counter[str] = Counter()
    for index, (block, _) in enumerate(walk(folded)):
        passes[label := as_text(block.get("label"))] += 1
        if passes[label] <= MAX_PASSES:
            is_folded = block.get("block_type") == TASK_V2
            own = (
                [one for one in parts if one.get("workflow_run_id") == block.get(CHILD_RUN, "")]
                if is_folded
                else [block]
            )
            tasks[index] = [task for one in own if (task := as_text(one.get("task_id")))]
    return tasks


def _of_timeline(run: Run, timeline: list[Json], folded: list[Json], steps: dict[int, list[Json]]) -> bytes:
    thoughts, executions = list(_thoughts(timeline)), []
    inputs: Inputs = {}
    for key, value in as_mapping(parse(run.inputs_json)).items():
        inputs |= _inputs("input", value, key)
    for index, (block, _) in enumerate(walk(folded)):
        record = BlockRun(
            label=as_text(block.get("label")),
            block_type=as_text(block.get("block_type")),
            status=read_status(block.get("status")),
            start_time=read_time(block.get("created_at")),
            end_time=None if block.get("status") == "running" else read_time(block.get("modified_at")),
        )
        if record.status == RUN_STATUS_SKIPPED:
            continue
        executions.append(execution := _timed(record))
        item = _item(block)
        if index in steps:
            planned = [one for one in thoughts if one.get("workflow_run_id") == block.get(CHILD_RUN, "")]
            _add_usage(execution, [*steps[index], *planned], is_scripted=bool(block.get("script_run")))
            if record.block_type in MODEL_DRIVEN_TYPES:
                execution.fingerprints = fingerprints_of(block, inputs | _inputs("item", item))
        # The blocks inside a loop can use the item that the loop itself has from an outer one.
        inputs |= _inputs("outer", item) if record.block_type in LOOP_TYPES else {}
        inputs |= _inputs("output", block.get("output"), record.label)
    return _packed(run, executions)


def _timed(block: BlockRun) -> Execution:
    has_failed = block.status not in (0, RUN_STATUS_COMPLETED)
    execution = Execution(label=block.label, block_type=block.block_type, has_failed=has_failed)
    if block.HasField("start_time") and block.HasField("end_time"):
        execution.seconds = max(block.end_time.ToMicroseconds() - block.start_time.ToMicroseconds(), 0) / 1e6
    return execution


def _add_usage(execution: Execution, steps: list[Json], is_scripted: bool) -> None:
    """Add up a block's steps, and the thoughts of a task_v2. Cancelled ones were paid for too."""
    tokens = [_number(step, "input_token_count") + _number(step, "output_token_count") for step in steps]
    if execution.block_type not in MODEL_DRIVEN_TYPES or is_scripted:
        tokens = list(filter(None, tokens))  # Skyvern notes a step for code too, in which no model took part.
    elif not steps and not execution.has_failed:
        return  # Skyvern no longer has them.
    execution.model_steps = len(tokens)
    execution.tokens = int(sum(tokens)) if any(tokens) or not tokens else None
    execution.dollars = sum(_number(step, "step_cost") + _number(step, "thought_cost") for step in steps)


def _number(step: Json, name: str) -> float:
    value = step.get(name)
    return value if isinstance(value, int | float) and 0 < value < 1e12 else 0


def _thoughts(timeline: list[Json]) -> Iterator[Json]:
    pending = list(timeline)
    while pending:
        entry = as_mapping(pending.pop())
        yield from filter(None, [as_mapping(entry.get("thought"))])
        pending += as_list(entry.get("children"))


def _item(block: Json) -> object:
    """Return the item of the loop that a block is in. The timeline has it as Python's text for it."""
    text = as_text(block.get("current_value"))
    if text[:1] in ("{", "[") and len(text) <= 10 * MAX_CHARS:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return text


def _inputs(kind: str, data: object, owner: str = "") -> Inputs:
    found = ((path, " ".join(value.lower().split())) for path, value in islice(leaves(data), MAX_VALUES))
    return {(owner, f"{kind}.{path}"): value for path, value in found if 0 < len(value) <= MAX_CHARS}


def _packed(run: Run, executions: list[Execution]) -> bytes:
    inputs = digest(sorted(leaves(parse(run.inputs_json))))
    return Measure(inputs=inputs, executions=executions).model_dump_json(exclude_none=True).encode()
