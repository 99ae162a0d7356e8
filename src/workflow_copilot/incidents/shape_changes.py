"""Finds how the shape of each block's output differs between two runs. It quotes no values. Workers run this."""

import json
import re
from collections import Counter

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunStatus, ShapeChange

MAX_CHANGES = 20
MAX_DEPTH = 8
SAMPLED_ITEMS = 100
PATH_CHARS = 200

_RESPONSE_FIELDS = {"body", "extracted_information"}
"""The fields in which Skyvern's blocks put a site's response. Their other fields are Skyvern's own."""
_TYPES = {dict: "object", list: "list", str: "text", int: "number", float: "number", bool: "boolean"}
_LOOPS_AND_BRANCHES = ("for_loop", "while_loop", "conditional")
_ID_AS_KEY = re.compile(r"\d{3}|^\d|@")

Path = tuple[str, ...]


class Shape:
    """The paths and types in all the outputs of one block in one run."""

    def __init__(self) -> None:
        self.types: dict[Path, set[str]] = {}
        """The types that were seen at each path. A null adds no type."""
        self._counts: Counter[Path] = Counter()

    def add(self, value: object, path: Path = ()) -> None:
        self.types.setdefault(path, set()).update([] if value is None else [_TYPES[type(value)]])
        self._counts[path] += value is not None
        if isinstance(value, list) and len(path) < MAX_DEPTH:
            for item in value[:SAMPLED_ITEMS]:
                self.add(item, (*path, "[]"))
        elif isinstance(value, dict) and len(path) < MAX_DEPTH:
            for key, item in value.items():
                self.add(item, (*path, "*" if _ID_AS_KEY.search(key) else key))

    def missing_from(self, other: "Shape") -> list[Path]:
        """List the topmost fields that this shape always has and `other` never has.

        Empty lists and nulls prove nothing.
        """
        fields = [path for path in self.types if path and path[-1] not in ("[]", "*")]
        always = [path for path in fields if self._counts[path] == self._counts[path[:-1]]]
        return [path for path in always if path not in other.types and "object" in other.types.get(path[:-1], ())]

    def retyped_in(self, other: "Shape") -> list[Path]:
        """List the paths that both shapes have, but with no type in common."""
        return [
            path
            for path, types in self.types.items()
            if types and other.types.get(path) and not types & other.types[path]
        ]

    def type_at(self, path: Path) -> str:
        return " or ".join(sorted(self.types.get(path, ())))


def shape_changes(good: Run, bad: Run) -> list[ShapeChange]:
    """List the changes of shape in the blocks that completed in both runs. Gaining fields alone is no change."""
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
