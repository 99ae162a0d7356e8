"""Turns Skyvern's account of a run into our Run. A field that is missing or of another type counts as empty."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus

Json = dict[str, Any]

_STATUSES = {name.removeprefix("RUN_STATUS_").lower(): status for name, status in RunStatus.items()}
_STATUSES["canceled"] = RunStatus.RUN_STATUS_CANCELLED
_WENT_WRONG = ("failed", "terminated", "timed_out")


def is_skyvern_run(data: object) -> bool:
    """Whether this is a run as Skyvern's API or webhook gives it, rather than a Run as JSON."""
    only_skyverns = ("run_type", "run_request", "workflow_run_id", "failure_reason")
    return isinstance(data, dict) and any(field in data for field in only_skyverns)


def to_run(state: Json, timeline: Sequence[Json] = (), page_html: str = "") -> Run:
    """`state` is a poll's answer, a webhook's body or an item of a list of runs. Raises ValueError if it is not."""
    status = _STATUSES.get(_text(state.get("status")))
    if not status:
        raise ValueError(f"{_text(state.get('status'))[:40]!r} is not the status of a Skyvern run")
    executions = list(walk(timeline))
    if _goes_on(state, [block for block, _ in executions]):
        status = RunStatus.RUN_STATUS_RUNNING
    request = _mapping(state.get("run_request"))
    inputs = _mapping(request.get("parameters") or state.get("parameters"))
    error = _text(state.get("failure_reason"))
    return Run(
        run_id=_text(state.get("run_id") or state.get("workflow_run_id")),
        engine="skyvern",
        status=status,
        error=error,
        error_codes=_codes([block for block, _ in executions if _ended_the_run(block, error)]),
        goal=_text(request.get("prompt") or state.get("workflow_title")),
        inputs_json=_json(inputs) if inputs else "",
        blocks=[_block_run(block, parent) for block, parent in executions] or _from_outputs(state),
        page_html=page_html,
        start_time=_time(state.get("started_at")),
        end_time=None if status == RunStatus.RUN_STATUS_RUNNING else _time(state.get("finished_at")),
    )


def skyvern_workflow_id(state: Json) -> str:
    request = _mapping(state.get("run_request"))
    return _text(request.get("workflow_id") or request.get("agent_id"))


def goal_of(workflow: Json) -> str:
    return ": ".join(filter(None, (_text(workflow.get("title")), _text(workflow.get("description")))))


def walk(timeline: Sequence[Json]) -> Iterator[tuple[Json, str]]:
    """Each block of the latest attempt, oldest first, with the label of the block that it ran in."""
    entries = [_mapping(entry) for entry in timeline]
    # Skyvern lists the newest first, so a stack gives the oldest first.
    pending = [(entry, "") for entry in entries if entry.get("attempt") == entries[0].get("attempt")]
    while pending:
        entry, parent = pending.pop()
        if block := _mapping(entry.get("block")):
            yield block, parent
            parent = _text(block.get("label"))
        pending += [(_mapping(child), parent) for child in _list(entry.get("children"))]


def _goes_on(state: Json, blocks: list[Json]) -> bool:
    """A run reads as ended while it waits for a retry, and for a moment after its finally block has begun."""
    if state.get("status") == "canceled":
        return False
    ended = _text(state.get("finished_at"))
    begun = [_text(block.get("created_at")) for block in blocks if block.get("status") == "running"]
    return bool(state.get("retry_pending") or (ended and max(begun, default="") > ended))


def _ended_the_run(block: Json, error: str) -> bool:
    reason = _text(block.get("failure_reason"))
    return block.get("status") in _WENT_WRONG and bool(reason) and reason[:200] in error


def _block_run(block: Json, parent: str) -> BlockRun:
    return BlockRun(
        label=_text(block.get("label")),
        block_type=_text(block.get("block_type")),
        status=_STATUSES.get(_text(block.get("status")), RunStatus.RUN_STATUS_UNSPECIFIED),
        failure_reason=_text(block.get("failure_reason")),
        output=_output(block.get("output")),
        error_codes=_codes([block]),
        parent_label=parent,
        start_time=_time(block.get("created_at")),
        end_time=None if block.get("status") == "running" else _time(block.get("modified_at")),
    )


def _from_outputs(state: Json) -> list[BlockRun]:
    """Without a timeline, all that is known of the blocks is what they produced."""
    outputs = _mapping(state.get("output") or state.get("outputs"))
    return [
        BlockRun(label=_text(key.removesuffix("_output")), output=_output(output))
        for key, output in outputs.items()
        if key.endswith("_output")
    ]


def _output(output: object) -> str:
    if output is None or isinstance(output, str):
        return _text(output)
    if isinstance(output, dict) and {"status_code", "body"} <= output.keys():
        # Readers see only an output's beginning, and an HTTP block's begins with its headers.
        output = {"status_code": None, "body": None} | output
        output = {key: value for key, value in output.items() if key not in ("response_body", "response_headers")}
    return _json(output)


def _codes(blocks: list[Json]) -> list[str]:
    codes = dict.fromkeys(_text(code)[:100] for block in blocks for code in _list(block.get("error_codes")))
    return [code for code in codes if code and code.isprintable()][:20]


def _time(value: object) -> Timestamp | None:
    try:
        moment = datetime.fromisoformat(_text(value))
        time = Timestamp()
        time.FromDatetime(moment.replace(tzinfo=moment.tzinfo or UTC))
    except (ValueError, OverflowError):
        return None
    return time


def _json(value: object) -> str:
    return _text(json.dumps(value, ensure_ascii=False))


def _text(value: object) -> str:
    # JSON can spell half of a surrogate pair, which no protobuf string can hold.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
