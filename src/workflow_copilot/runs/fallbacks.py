"""Finds the code that failed in a completed run, and whose work a fallback then did.

It reads the record alone, since the text that ran may not be known. `workflow.model.fallbacks` finds them in a text.

The record must show failed code, a conditional that reads its result, and model-driven blocks on that branch which all
complete. If it has no conditions, the conditional must come straight after the code.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow.model.fallbacks import MODEL_DRIVEN_TYPES
from workflow_copilot.workflow.secrets.redact import parse

LOOKED_AHEAD = 200
"""How many executions after a failure are searched, so that the time stays linear in the size of a run."""

_COMPLETED, _SKIPPED = RunStatus.RUN_STATUS_COMPLETED, RunStatus.RUN_STATUS_SKIPPED
_FAILURES = (RunStatus.RUN_STATUS_FAILED, RunStatus.RUN_STATUS_TIMED_OUT)
_PREPARING_TYPES = ("goto_url", "wait", "for_loop", "while_loop")


def code_that_fell_back(run: Run) -> list[BlockRun]:
    """List the first such execution of each code block, in the order in which they ran."""
    return [code for code, *_ in detours(run)]


def detours(run: Run) -> list[list[BlockRun]]:
    """List the same executions, each followed by the conditional that read it and the blocks that did its work."""
    found: dict[str, list[BlockRun]] = {}
    for index, block in enumerate(run.blocks if run.status == _COMPLETED else ()):
        is_new_failure = block.block_type == "code" and block.status in _FAILURES and block.label not in found
        if is_new_failure and (rest := _fallback(run, block, run.blocks[index + 1 : index + 1 + LOOKED_AHEAD])):
            found[block.label] = [block, *rest]
    return list(found.values())


def _fallback(run: Run, code: BlockRun, later: Sequence[BlockRun]) -> list[BlockRun]:
    """Find a conditional that read the code's result, and the model-driven blocks it led to, if they all completed."""
    later = [one for one in takewhile(lambda one: one.label != code.label, later) if one.status != _SKIPPED]
    name = re.compile(rf"\b{re.escape(code.label)}(_output)?\b")
    for position, block in enumerate(later):
        if block.block_type != "conditional":
            continue
        expressions = _expressions(block)
        if name.search(expressions) if expressions else position == 0:
            following = later[position + 1 :]
            branch = _inside(block, following)
            if not branch and not (expressions and run.engine_version_id):
                # Skyvern's own record nests a branch in its conditional, but a client's need not.
                branch = [one for one in following if one.block_type not in _PREPARING_TYPES][:1]
            if by_model := [one for one in branch if one.block_type in MODEL_DRIVEN_TYPES]:
                return [block, *by_model] if all(one.status == _COMPLETED for one in by_model) else []
    return []


def _expressions(conditional: BlockRun) -> str:
    """Join the conditions that a conditional evaluated, or return "" if its output does not have them."""
    output = parse(conditional.output)
    evaluations = output.get("evaluations") if isinstance(output, dict) else None
    if not isinstance(evaluations, list):
        return ""
    return " ".join(str(one.get("original_expression") or "") for one in evaluations if isinstance(one, dict)).strip()


def _inside(conditional: BlockRun, following: Sequence[BlockRun]) -> list[BlockRun]:
    labels, found = {conditional.label}, []
    for block in following:
        if block.parent_label and block.parent_label in labels:
            labels.add(block.label)
            found.append(block)
    return found
