"""Tells runs apart by what happened in them, and not by their data, so that replay can take some of each kind."""

import hashlib
import json
from itertools import islice
from typing import Any

from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.secrets.redact import parse

MAX_DEPTH = 5
MAX_FIELDS = 50


def kind_of(run: Run) -> tuple[str, str]:
    """A hash of its path, and one of the shapes of its inputs and results."""
    path = sorted({(block.label, block.status) for block in run.blocks})
    # A loop's output only repeats those of its blocks.
    last_outputs = {block.label: block.output for block in run.blocks if block.block_type not in LOOP_TYPES}
    shapes = [_shape(parse(text), 0) for text in (run.inputs_json, *last_outputs.values())]
    return _hash([run.status, path]), _hash(shapes)


def _shape(value: Any, depth: int) -> Any:
    """Its keys and types. A list goes by its first item."""
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {key: _shape(item, depth + 1) for key, item in islice(value.items(), MAX_FIELDS)}
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [_shape(item, depth + 1) for item in value[:1]]
    return type(value).__name__


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
