"""The shape of the JSON in a run: its keys and types, without its values. Workers run this.

Replay uses shapes to pick varied runs, and an incident uses them to say what a site has changed.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Any

from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.secrets.redact import parse

MAX_DEPTH = 8

_TYPES = {dict: "object", list: "list", str: "text", int: "number", float: "number", bool: "boolean"}
ID_AS_KEY = re.compile(r"\d{3}|^\d|@")

Path = tuple[str, ...]
"""The keys that lead to a value. "[]" stands for any item of a list, and "*" for a key that looks like an id."""
Parser = Callable[[str], Any]
"""`parse`, or a cache of it that several readers of one run share. They must not change what it returns."""


class Shape:
    """The paths and types in some JSON values, such as all the outputs of one block in one run."""

    def __init__(self, max_items: int = 100, max_fields: int | None = None) -> None:
        """Only the first `max_items` of a list are read, and the first `max_fields` of an object."""
        self._max_items, self._max_fields = max_items, max_fields
        self.types: dict[Path, set[str]] = {}
        """The types that were seen at each path. A null adds no type."""
        self._counts: defaultdict[Path, int] = defaultdict(int)

    def add(self, value: object, path: Path = ()) -> None:
        types = self.types.setdefault(path, set())
        if value is None:
            return
        types.add(_TYPES[type(value)])
        self._counts[path] += 1
        if isinstance(value, list) and len(path) < MAX_DEPTH:
            for item in value[: self._max_items]:
                self.add(item, (*path, "[]"))
        elif isinstance(value, dict) and len(path) < MAX_DEPTH:
            for key, item in islice(value.items(), self._max_fields):
                self.add(item, (*path, "*" if ID_AS_KEY.search(key) else key))

    def missing_from(self, other: "Shape") -> list[Path]:
        """List the outermost fields that are always present in this shape and never in `other`.

        A field does not count as missing if its parent in `other` is only ever null or an empty list.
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


def kind_of(run: Run, parse: Parser = parse) -> tuple[str, str]:
    """Return two hashes: of which blocks ran and how they ended, and of the shapes of the run's inputs and outputs.

    Runs that differ only in their values get the same hashes, so replay can pick runs that differ in more.
    """
    path = sorted({(block.label, block.status) for block in run.blocks})
    # A loop's output only repeats those of its blocks.
    last_outputs = {block.label: block.output for block in run.blocks if block.block_type not in LOOP_TYPES}
    shapes = []
    for text in (run.inputs_json, *last_outputs.values()):
        shape = Shape(max_items=1, max_fields=50)  # Every stored run pays for this.
        shape.add(parse(text))
        shapes.append(sorted((at, shape.type_at(at)) for at in shape.types))
    return _hash([run.status, path]), _hash(shapes)


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
