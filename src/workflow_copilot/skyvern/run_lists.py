"""Reads the items of Skyvern's lists of runs."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from workflow_copilot.skyvern.client import is_id
from workflow_copilot.skyvern.timeline import read_time
from workflow_copilot.v1.activity_pb2 import Run

UNFINISHED = ("created", "queued", "running", "paused")


@dataclass(frozen=True)
class ListedRun:
    run_id: str
    skyvern_id: str
    version_id: str
    create_time: int | None
    unfinished: bool
    completed: bool
    is_test: bool
    """Someone tried blocks out in Skyvern's editor, or its own assistant did."""


def read_listed(item: object) -> ListedRun | None:
    """None if it names no run of a workflow."""
    if not isinstance(item, dict) or not (
        is_id(item.get("workflow_run_id")) and is_id(item.get("workflow_permanent_id"))
    ):
        return None
    created = read_time(item.get("created_at"))
    return ListedRun(
        run_id=item["workflow_run_id"],
        skyvern_id=item["workflow_permanent_id"],
        version_id=item["workflow_id"] if is_id(item.get("workflow_id")) else "",
        create_time=created.ToMicroseconds() if created else None,
        unfinished=item.get("status") in UNFINISHED or bool(item.get("retry_pending")),
        completed=item.get("status") == "completed",
        is_test=bool(item.get("debug_session_id") or item.get("copilot_session_id")),
    )


def started_by(run: Run) -> Iterator[tuple[str, str]]:
    """The runs that its workflow_trigger blocks started: each one's id, and its workflow's."""
    for block in run.blocks:
        if block.block_type == "workflow_trigger":
            with contextlib.suppress(ValueError, RecursionError):
                if child := read_listed(json.loads(block.output)):
                    yield child.run_id, child.skyvern_id
