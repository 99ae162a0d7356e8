"""Sums up the measures of runs for each block of a text, following the blocks through renames. Workers run this."""

import re
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from workflow_copilot.runs.costs import fingerprints
from workflow_copilot.runs.costs.measure import Execution, Measure
from workflow_copilot.runs.costs.totals import FIGURES
from workflow_copilot.text import plural
from workflow_copilot.v1.costs_pb2 import SAMENESS_SAME, SAMENESS_UNKNOWN, SAMENESS_VARIES, BlockCost, Cost
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.compare.changes import ChangeKind, Renames, Subject, compare
from workflow_copilot.workflow.format.schema import Role, fields_with
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks import types_with
from workflow_copilot.workflow.model.blocks.row import Trait
from workflow_copilot.workflow.model.fallbacks import MODEL_DRIVEN_TYPES, earlier_blocks
from workflow_copilot.workflow.model.parts import Block

_NO_EDIT = {"next_block_label", "continue_on_failure", "next_loop_on_failure"} | fields_with(Role.NO_EFFECT)
"""A change to these fields leaves what a block does as it was."""
_UNREPORTED_TYPES = types_with(Trait.ASKS_A_MODEL) - MODEL_DRIVEN_TYPES
"""These ask a model outside any task, so Skyvern lists no steps of them."""


class MeasuredRun(NamedTuple):
    measure: bytes
    has_completed: bool
    ran: WorkflowText | None
    """The text that ran, if that is known."""


class _Visit(NamedTuple):
    """What one run did in one block, which may be nothing."""

    executions: list[Execution]
    inputs: str
    has_completed: bool
    is_outdated: bool


def block_costs(text: WorkflowText, runs: Sequence[MeasuredRun]) -> list[BlockCost]:
    """Return what each block of `text` cost in these runs."""
    workflow = _without_secrets(text)
    texts = {run.ran.text: run.ran for run in runs if run.ran}
    histories = {key: _history(_without_secrets(ran), workflow) for key, ran in texts.items()}
    visits: dict[Block, list[_Visit]] = defaultdict(list)
    for run in runs:
        measure, by_label = Measure.model_validate_json(run.measure), defaultdict(list)
        for execution in measure.executions:
            by_label[execution.label].append(execution)
        history = histories[run.ran.text] if run.ran else {block: (block.label, False) for block in workflow.blocks}
        for block, (label, is_edited) in history.items():
            if all(one.block_type in ("", block.type) for one in by_label[label]):
                visits[block].append(_Visit(by_label[label], measure.inputs, run.has_completed, is_edited))
    return [_block_cost(block, visits[block]) for block in workflow.blocks]


def _without_secrets(text: WorkflowText) -> Analysis:
    """Make all secrets alike, since a file has placeholders where the text that ran has values."""
    return text.changed_to(re.sub(r"__MASKED_\w+?__", "MASKED", text.masked.text)).workflow_or_empty


def _history(old: Analysis, new: Analysis) -> dict[Block, tuple[str, bool]]:
    """For each block that an older text has too, return its label there, and whether it has been edited since."""
    changes = [change for change in compare(old, new) if change.subject is Subject.BLOCK]
    old_labels = Renames(changes).old_names[Subject.BLOCK]
    added = {change.name for change in changes if change.kind is ChangeKind.ADDED}
    edited = {change.name for change in changes if any(one.field not in _NO_EDIT for one in change.fields)}
    found = {block: old.by_label.get(old_labels.get(block.label, block.label)) for block in new.blocks}
    found = {block: was for block, was in found.items() if block.label not in added}
    found |= {block: was for block, was in earlier_blocks(old, new, old_labels).items() if was.label != block.label}
    return {block: (was.label, block.label in edited) for block, was in found.items() if was and was.type == block.type}


def _block_cost(block: Block, visits: list[_Visit]) -> BlockCost:
    if any(visit.executions and not visit.is_outdated for visit in visits):
        visits = [visit for visit in visits if not visit.is_outdated]
    reached = [visit for visit in visits if visit.executions]
    # A run that failed early says nothing of how often a later block is needed.
    typical = [visit for visit in visits if visit.has_completed] or visits
    executions = [execution for visit in reached for execution in visit.executions]
    result = BlockCost(
        label=block.label,
        block_type=block.type,
        loop_label=block.scope.loop.label if block.scope.loop else "",
        run_count=len(reached),
        execution_count=len(executions),
        failed_count=sum(execution.has_failed for execution in executions),
        share_of_runs=fmean(bool(visit.executions) for visit in typical) if typical else 0,
        cost=_mean_cost(reached, ("seconds",) if block.type in _UNREPORTED_TYPES else FIGURES),
        edited_since=any(visit.is_outdated for visit in reached),
    )
    if block.type in MODEL_DRIVEN_TYPES:
        _add_sameness(result, reached)
    if not reached:
        result.note = "none of these runs came to it" if visits else "it is newer than these runs"
    elif result.edited_since:
        result.note = "it has been edited since these runs"
    elif block.type in _UNREPORTED_TYPES:
        result.note = "Skyvern does not report what its model uses"
    return result


def _mean_cost(visits: list[_Visit], figures: Sequence[str]) -> Cost:
    """Average over the runs that have a figure. The passes of a loop that have it stand for those that do not."""
    cost = Cost()
    for figure in figures:
        known = [[value for one in visit.executions if (value := getattr(one, figure)) is not None] for visit in visits]
        totals = [fmean(values) * len(visit.executions) for values, visit in zip(known, visits, strict=True) if values]
        if totals and (figure != "dollars" or any(totals)):
            setattr(cost, figure, fmean(totals))
    return cost


def _known_actions(visit: _Visit) -> list[list[fingerprints.Fingerprint]]:
    return [one.fingerprints for one in visit.executions if one.fingerprints is not None and not one.has_failed]


def _add_sameness(result: BlockCost, visits: list[_Visit]) -> None:
    recorded = [(visit, actions) for visit in visits if (actions := _known_actions(visit))]
    result.sameness = SAMENESS_UNKNOWN
    if result.edited_since or not recorded:
        has_completed = result.failed_count < result.execution_count
        result.note = "its actions are not known" if has_completed else "it has not completed in these runs"
        return
    result.compared_run_count = len(recorded)
    result.different_input_count = len({visit.inputs for visit, _ in recorded})
    executions = [one for _, actions in recorded for one in actions]
    sameness, why = fingerprints.judge(executions)
    runs = plural(len(recorded), "run")
    if sameness == SAMENESS_VARIES:
        result.sameness, result.note = sameness, f"varies in {runs}: {why}"
    elif len(recorded) == 1:
        result.note = "one run cannot show whether it always does the same"
    elif sameness == SAMENESS_SAME:
        count = result.different_input_count
        inputs = "all with the same inputs" if count == 1 else f"with {count} sets of inputs"
        result.sameness = sameness
        result.note = f"the same in {runs}, {inputs}" + ("" if executions[0] else ": it only reads the page")
    else:
        result.note = f"unclear in {runs}: {why}"
