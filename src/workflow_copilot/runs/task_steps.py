"""Folds the steps of a task_v2 in a Run, with the help of the workflow's text. This runs in workers.

`skyvern/task_v2` folds a run that is read from Skyvern. This is for what it does not reach: a run that a client
recorded or an earlier release stored, which has no ids and no output of the task, and a task that was cut off before it
had one. The links of the text say which tasks lie between two recorded blocks, and a loop's output lists those of each
pass. Where neither decides, the steps become one execution with no label.
"""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.skyvern.lenient import as_mapping, as_text
from workflow_copilot.skyvern.run_json import read_status, write_output
from workflow_copilot.skyvern.task_v2 import STEP_LABEL, TASK_V2, BlockOutput, ending_in, outputs_of_loop
from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.parts import Block, Scope
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.text import WorkflowText

_COMPLETED, _UNKNOWN = RunStatus.RUN_STATUS_COMPLETED, RunStatus.RUN_STATUS_UNSPECIFIED
_FIRST_STEP = "goto_url_"
"""A task has this step first or not at all, so it marks where one task ends and the next begins."""


class _Ending(NamedTuple):
    status: RunStatus.ValueType
    reason: str


def may_have_steps(run: Run) -> bool:
    """Tell, without a workflow's text, whether a run has steps to fold or lacks the task that ended it."""
    if run.engine.lower() not in ("", "skyvern"):
        return False
    return _lacks_failed_task(run) or any(_is_step(block, ()) for block in run.blocks)


def _lacks_failed_task(run: Run) -> bool:
    failed = (block for block in run.blocks if block.block_type == TASK_V2 and block.status in WENT_WRONG)
    return bool(ending_in(run.error)) and not any(run.error.endswith(block.failure_reason) for block in failed)


def folded(run: Run, text_that_ran: WorkflowText | None, other_texts: Sequence[WorkflowText] = ()) -> Run:
    """Return a copy of a run with one execution for each task_v2.

    If the text that ran is not known, no task gets a label. `other_texts` then only show which labels are the user's.
    """
    if text_that_ran:
        blocks = folded_blocks(run, text_that_ran.workflow_or_empty)
    else:
        blocks = _fold_failed_task(run, {label for text in other_texts for label in text.workflow_or_empty.by_label})
    copy = Run()
    copy.CopyFrom(run)
    del copy.blocks[:]
    copy.blocks.extend(blocks)
    return copy


def folded_blocks(run: Run, workflow: Analysis) -> list[BlockRun]:
    """List a run's executions, with one for each task_v2. `workflow` is the version that ran."""
    if not workflow.of_type(TASK_V2):
        return list(run.blocks)
    return _Folder(run, workflow).fold(deque(run.blocks), workflow.top, None)


def _is_step(record: BlockRun, own_labels: Collection[str]) -> bool:
    """Tell whether an execution is a task's step, or a task with no label."""
    if not record.label:
        return record.block_type == TASK_V2
    return record.label not in own_labels and bool(STEP_LABEL.fullmatch(record.label))


def _fold_failed_task(run: Run, own_labels: Collection[str]) -> list[BlockRun]:
    """Fold the last steps of a run whose error says that a task_v2 ended it."""
    blocks, ending = list(run.blocks), _ending_by_task(run)
    if not ending or not _lacks_failed_task(run):
        return blocks
    end = next((index + 1 for index in reversed(range(len(blocks))) if _is_step(blocks[index], own_labels)), 0)
    steps = list(takewhile(lambda block: _is_step(block, own_labels), reversed(blocks[:end])))[::-1]
    if not steps:
        return blocks
    last = _split(steps)[-1]
    return [*blocks[: end - len(last)], _task("", last, ending), *blocks[end:]]


def _ending_by_task(run: Run) -> _Ending | None:
    ending = ending_in(run.error)
    return _Ending(read_status(ending[0]), ending[1]) if ending else None


def _split(steps: list[BlockRun]) -> list[list[BlockRun]]:
    """Split steps where a new task is sure to begin. A group may still hold several tasks."""
    groups: list[list[BlockRun]] = []
    for step in steps:
        if not groups or not step.label or not groups[-1][-1].label or step.label.startswith(_FIRST_STEP):
            groups.append([])
        groups[-1].append(step)
    return groups


def _task(label: str, steps: list[BlockRun], ending: _Ending) -> BlockRun:
    task = BlockRun(label=label, block_type=TASK_V2, status=ending.status, failure_reason=ending.reason)
    if steps:
        task.parent_label = steps[0].parent_label
        if steps[0].HasField("start_time"):
            task.start_time.CopyFrom(steps[0].start_time)
        if steps[-1].HasField("end_time"):
            task.end_time.CopyFrom(steps[-1].end_time)
    return task


def _task_from_output(output: BlockOutput, parent_label: str) -> BlockRun:
    fields = as_mapping(output.value)
    task = _task(output.label, [], _Ending(read_status(fields.get("status")), as_text(fields.get("failure_reason"))))
    task.output, task.parent_label = write_output(output.value), parent_label
    return task


def _may_fail_unnoticed(block: Block) -> bool:
    """Tell whether a run goes on after this block fails, so that going on does not show how it ended."""
    may_skip = block.loops and (block.flag("next_loop_on_failure") or block.loops[0].flag("next_loop_on_failure"))
    return block.flag("continue_on_failure") or bool(may_skip)


def _passed(block: Block | None) -> _Ending:
    """Say how a task ended that did not stop the run."""
    return _Ending(_COMPLETED if block and not _may_fail_unnoticed(block) else _UNKNOWN, "")


class _Folder:
    def __init__(self, run: Run, workflow: Analysis) -> None:
        self._run, self._workflow, self._graph = run, workflow, workflow.graphs[workflow.top]

    def fold(self, records: deque[BlockRun], scope: Scope, loop: BlockRun | None) -> list[BlockRun]:
        """Take from `records` those of the top level, or of one execution of a loop, and fold them."""
        outputs = deque(outputs_of_loop(parse(loop.output)) if loop else ())
        result: list[BlockRun] = []
        previous = None
        for steps, record in self._between_blocks(records, scope, result):
            if loop:
                tasks = self._listed_tasks(outputs, record, loop.label)
                ending = _Ending(loop.status, loop.failure_reason) if not record and loop.status != _COMPLETED else None
            else:
                ending = None if record and record.label != self._workflow.finally_label else self._ending(previous)
                tasks = self._linked_tasks(previous, steps, record, ending)
            result += tasks or self._unplaced_tasks(steps, scope, ending)
            if record:
                result.append(previous := self._with_status(record))
                if body := self._workflow.by_label[record.label].body:
                    result += self.fold(records, body, record)
        return result

    def _between_blocks(
        self, records: deque[BlockRun], scope: Scope, others: list[BlockRun]
    ) -> Iterator[tuple[list[BlockRun], BlockRun | None]]:
        """Yield each execution of a scope's blocks with the steps before it, and lastly the steps after them all.

        Blocks that were skipped, and helpers that Skyvern adds, say nothing of the path. They are put into `others`.
        """
        steps = []
        while records and (scope.loop is None or self._is_in(records[0], scope)):
            if _is_step(record := records.popleft(), self._workflow.by_label):
                steps.append(record)
            elif record.status == RunStatus.RUN_STATUS_SKIPPED or record.label not in self._workflow.by_label:
                others.append(record)
            else:
                yield steps, record
                steps = []
        yield steps, None

    def _is_in(self, record: BlockRun, body: Scope) -> bool:
        if block := self._workflow.by_label.get(record.label):
            return block.scope is body
        parent = self._workflow.by_label.get(record.parent_label)
        return (parent.body or parent.scope) is body if parent else bool(record.parent_label)

    def _with_status(self, record: BlockRun) -> BlockRun:
        """Fill in a task of which only the output was recorded."""
        if record.status == _UNKNOWN and self._is_task(record.label):
            return _task_from_output(BlockOutput(record.label, parse(record.output)), record.parent_label)
        return record

    def _is_task(self, label: str) -> bool:
        return label in self._workflow.by_label and self._workflow.by_label[label].type == TASK_V2

    def _listed_tasks(self, outputs: deque[BlockOutput], record: BlockRun | None, loop_label: str) -> list[BlockRun]:
        """Take from a loop's outputs the tasks that come before `record`, and then that of `record` itself."""
        tasks = []
        while outputs and self._is_task(outputs[0].label) and not (record and record.label == outputs[0].label):
            tasks.append(_task_from_output(outputs.popleft(), loop_label))
        if outputs and record and record.label == outputs[0].label:
            outputs.popleft()
        return tasks

    def _ending(self, previous: BlockRun | None) -> _Ending | None:
        """Say how the run stopped, if it stopped in a task that came after `previous`."""
        if previous and self._stopped_the_run(previous):
            return None
        if self._run.status in (RunStatus.RUN_STATUS_FAILED, RunStatus.RUN_STATUS_TERMINATED):
            return _ending_by_task(self._run)
        return None if self._run.status == _COMPLETED else _Ending(self._run.status, self._run.error)

    def _stopped_the_run(self, record: BlockRun) -> bool:
        if record.status in WENT_WRONG:
            return not _may_fail_unnoticed(self._workflow.by_label[record.label])
        return record.status == RunStatus.RUN_STATUS_CANCELLED

    def _linked_tasks(
        self, previous: BlockRun | None, steps: list[BlockRun], record: BlockRun | None, ending: _Ending | None
    ) -> list[BlockRun]:
        """List the tasks that ran between two top-level blocks, or none if the links and the record do not decide."""
        chain, block = [], self._block_after(previous)
        while block and block.type == TASK_V2 and block not in chain and not (record and record.label == block.label):
            chain.append(block)
            block = self._graph.target.get(block)
        last = self._graph.finally_block
        has_ended_with_it = previous and last and previous.label == last.label
        if not record and last and last.type == TASK_V2 and not has_ended_with_it:
            chain.append(last)
        groups = _split(steps)
        if ending:
            chain = self._until_the_end(chain, len(groups), ending)
        elif block and not (record and record.label == block.label):
            return []
        elif not record and self._run.status != _COMPLETED and not (steps and chain == [last]):
            return []  # Something else stopped the run, and only a finally block can have come after that.
        if len(groups) > len(chain):
            return []
        own_steps = groups if len(groups) == len(chain) else [[] for _ in chain]
        tasks = [_task(task.label, own, _passed(task)) for task, own in zip(chain, own_steps, strict=True)]
        if tasks and ending:
            tasks[-1].status, tasks[-1].failure_reason = ending
        elif tasks and chain[-1] is last and self._run.status != _COMPLETED:
            tasks[-1].status = _UNKNOWN  # The run's error is that of the earlier failure, whatever came of this one.
        return tasks

    def _until_the_end(self, chain: list[Block], begun: int, ending: _Ending) -> list[Block]:
        """Cut a chain of tasks after the one in which the run stopped. At least `begun` of them are known to have."""
        if ending != _ending_by_task(self._run):  # The run was stopped from outside, perhaps before any task.
            candidates = chain[begun - 1 :] if begun else []
        else:
            # A finally block runs after a failure too, so its steps do not show that the tasks before it passed.
            passed = max(begun - 1 - (self._graph.finally_block in chain), 0)
            candidates = [block for block in chain[passed:] if not _may_fail_unnoticed(block)]
        return chain[: chain.index(candidates[0]) + 1] if len(candidates) == 1 else []

    def _block_after(self, record: BlockRun | None) -> Block | None:
        """Return the top-level block that came after an execution, or first. It is None if that is not known."""
        graph = self._graph
        if record is None:
            return graph.entries[0] if len(graph.entries) == 1 else None
        block = graph.by_label.get(record.label)
        if block is None or self._stopped_the_run(record):
            return None
        if block.branches is None:
            return graph.target.get(block)
        taken = as_mapping(parse(record.output)).get("branch_index")
        if type(taken) is not int or not 0 <= taken < len(block.branches):
            return None
        return graph.target.get(block.branches[taken]) or graph.target.get(block)

    def _unplaced_tasks(self, steps: list[BlockRun], scope: Scope, ending: _Ending | None) -> list[BlockRun]:
        """Fold steps whose task neither links nor outputs name. They have a label only if their scope has one task."""
        if not steps:
            return []
        in_scope = [block for block in scope.blocks if block.type == TASK_V2]
        block = in_scope[0] if len(in_scope) == 1 else None
        tasks = [_task(block.label if block else "", group, _passed(block)) for group in _split(steps)]
        if ending:
            tasks[-1].status, tasks[-1].failure_reason = ending
        return tasks
