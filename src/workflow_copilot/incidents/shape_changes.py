"""Finds how the keys and types of each block's JSON output differ between two runs. This runs in workers."""

import json

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.runs.shapes import Path, Shape
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunStatus, ShapeChange
from workflow_copilot.workflow.format.schema import LOOP_TYPES

MAX_CHANGES = 20
PATH_CHARS = 200

_RESPONSE_FIELDS = {"body", "extracted_information"}
"""The fields in which Skyvern's blocks put a site's response. Their other fields are Skyvern's own."""
_LOOPS_AND_BRANCHES = LOOP_TYPES | {"conditional"}


def shape_changes(good: Run, bad: Run) -> list[ShapeChange]:
    """List the output fields that were lost, added or changed in type, in blocks that completed in both runs.

    A block that only gained fields is left out. No values are quoted.
    """
    before, after = _shapes(good), _shapes(bad)
    changes = []
    for label in [label for label in after if label in before]:
        old, new = before[label], after[label]
        if lost := [*old.missing_from(new), *old.retyped_in(new)]:
            changes += [
                ShapeChange(
                    block_label=label, path=_format_path(path), before=old.type_at(path), after=new.type_at(path)
                )
                for path in [*lost, *new.missing_from(old)]
            ]
    show = RunRedactor(bad).show
    for change in changes[:MAX_CHANGES]:
        change.path = one_line(show(change.path, PATH_CHARS), PATH_CHARS)
        change.block_label = one_line(change.block_label, PATH_CHARS)
    return changes[:MAX_CHANGES]


def _shapes(run: Run) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {}
    for block in run.blocks:
        if block.status != RunStatus.RUN_STATUS_COMPLETED or block.block_type in _LOOPS_AND_BRANCHES:
            continue
        try:
            output = json.loads(block.output)
        except (ValueError, RecursionError):
            continue  # It is plain text, or was cut short.
        if isinstance(output, dict) and output.keys() & _RESPONSE_FIELDS and output.keys() & {"status_code", "task_id"}:
            output = {key: value for key, value in output.items() if key in _RESPONSE_FIELDS}
        shapes.setdefault(block.label, Shape()).add(output)
    return shapes


def _format_path(path: Path) -> str:
    return ".".join(path).replace(".[]", "[]")
