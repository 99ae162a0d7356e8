"""Reads Skyvern's JSON about runs: their states, their timelines, the actions in those, and lists of runs.

A field that is missing or of another type counts as empty.
"""

import contextlib
import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import page, task_v2
from workflow_copilot.skyvern.capture.messages import own_actions
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.text import clip, one_line
from workflow_copilot.v1.activity_pb2 import BlockRun, PageAction, Run, RunStatus
from workflow_copilot.workflow.secrets.names import is_password_field
from workflow_copilot.workflow.secrets.redact import REDACTED

_STATUSES = {name.removeprefix("RUN_STATUS_").lower(): status for name, status in RunStatus.items()}
_STATUSES["canceled"] = RunStatus.RUN_STATUS_CANCELLED
_WENT_WRONG = ("failed", "terminated", "timed_out")
_ENDED = (*_WENT_WRONG, "completed", "canceled")
_RESUME_SECONDS = 900
"""A run that still reads as ended this long after its finally block began was cut off, as by a restart of Skyvern."""

MAX_ACTIONS = 30
MAX_PASSWORDS = 1000
MAX_PASSWORD_CHARS = 1000
TEXT_CHARS = 5000
"""How much of an action's text is kept: far more than is shown, so that a secret at the cut is still recognized."""

FAILED_AT_LINE = "The code failed at line "
UNFINISHED = ("created", "queued", "running", "paused")
_encode = json.JSONEncoder(ensure_ascii=False).encode
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ID = re.compile(r"[A-Za-z0-9_-]{1,200}")


def is_skyvern_run(data: object) -> bool:
    """Tell whether this is a run as Skyvern's API or webhook gives it, rather than a Run as JSON."""
    skyvern_fields = ("run_type", "run_request", "workflow_run_id", "failure_reason")
    return isinstance(data, dict) and any(field in data for field in skyvern_fields)


def to_run(state: Json, timeline: Sequence[Json] = ()) -> Run:
    """Build a Run from Skyvern's JSON for it, from the API or a webhook. Raises ValueError for an unknown status."""
    status = read_status(state.get("status"))
    if not status:
        raise ValueError(f"{as_text(state.get('status'))[:40]!r} is not the status of a Skyvern run")
    executions = walk(task_v2.fold(state, timeline)) if timeline else []
    if _will_resume(state, [block for block, _ in executions]):
        status = RunStatus.RUN_STATUS_RUNNING
    request = as_mapping(state.get("run_request"))
    inputs = as_mapping(request.get("parameters") or state.get("parameters"))
    error = as_text(state.get("failure_reason"))
    # A profile from another source, such as a credential, depends on the workflow's text.
    is_given = state.get("browser_seed_source") in ("override", None)
    profile = as_text(state.get("browser_profile_id")) if is_given else ""
    return Run(
        run_id=as_text(state.get("run_id") or state.get("workflow_run_id")),
        engine="skyvern",
        engine_workflow_id=one_line(as_text(request.get("workflow_id") or request.get("agent_id")), 200),
        status=status,
        error=error,
        error_codes=_run_codes(state, [block for block, _ in executions], error),
        goal=as_text(request.get("prompt") or state.get("workflow_title")),
        inputs_json=_json(inputs) if inputs else "",
        blocks=_block_runs(executions, _outputs(state)) or _from_outputs(state),
        webhook_error=webhook_error(state),
        with_scripts=state.get("run_with") == "code" or bool(state.get("script_id")),
        browser_session_id=one_line(as_text(state.get("browser_session_id")), 200),
        browser_profile_id=one_line(profile, 200),
        start_time=read_time(state.get("started_at")),
        end_time=None if status == RunStatus.RUN_STATUS_RUNNING else read_time(state.get("finished_at")),
    )


def walk(timeline: Sequence[Json]) -> list[tuple[Json, str]]:
    """List each block execution of the run's latest attempt, oldest first, with its parent block's label."""
    found = list(_in_tree_order(timeline))
    # Skyvern nests a branch's blocks under their conditional, but not always the block at which inner branches meet.
    if all(as_text(block.get("created_at")) for block, _ in found):
        found.sort(key=lambda execution: as_text(execution[0]["created_at"]))
    return found


def _in_tree_order(timeline: Sequence[Json]) -> Iterator[tuple[Json, str]]:
    entries = [as_mapping(entry) for entry in timeline]
    # Skyvern lists the newest first, so a stack gives the oldest first.
    pending = [(entry, "") for entry in entries if entry.get("attempt") == entries[0].get("attempt")]
    while pending:
        entry, parent = pending.pop()
        if block := as_mapping(entry.get("block")):
            yield block, parent
            parent = as_text(block.get("label"))
        pending += [(as_mapping(child), parent) for child in as_list(entry.get("children"))]


def _will_resume(state: Json, blocks: list[Json]) -> bool:
    """Tell whether a run whose status says ended is waiting for a retry, or has just begun its finally block."""
    if state.get("status") == "canceled":
        return False
    ended = as_text(state.get("finished_at"))
    begun = max((as_text(block.get("created_at")) for block in blocks if block.get("status") == "running"), default="")
    began = read_time(begun) if ended and begun > ended else None
    return bool(state.get("retry_pending") or (began and time.time() - began.seconds < _RESUME_SECONDS))


def is_unfinished(state: Json) -> bool:
    """Tell whether a run is under way or waiting for a retry, by its state alone."""
    return state["status"] not in _ENDED or (state["status"] != "canceled" and bool(state.get("retry_pending")))


def awaits_finally(state: Json, blocks: list[Json], finally_label: str | None) -> bool:
    """Tell whether a run whose status says ended has yet to finish its finally block.

    Skyvern reports a failed run as ended, then as running during its finally block, and then as ended again.
    """
    if not finally_label or state["status"] in ("completed", "canceled"):
        return False
    return not any(block.get("label") == finally_label and block.get("status") != "running" for block in blocks)


def _ended_the_run(block: Json, error: str) -> bool:
    reason = as_text(block.get("failure_reason"))
    return block.get("status") in _WENT_WRONG and bool(reason) and reason[:200] in error


def _block_runs(executions: list[tuple[Json, str]], last_outputs: Json) -> list[BlockRun]:
    """Convert the timeline's blocks to BlockRuns.

    The timeline omits empty outputs and wraps strings in an object, so those are restored from `last_outputs`.
    """
    runs = [_block_run(block, parent) for block, parent in executions]
    for label, index in {run.label: index for index, run in enumerate(runs)}.items():
        block, exact = executions[index][0], last_outputs.get(f"{label}_output")
        is_dropped = block.get("output") is None and exact in ([], {})
        is_wrapped = isinstance(exact, str) and block.get("output") == {"value": exact}
        if block.get("status") == "completed" and (is_dropped or is_wrapped):
            runs[index].output = _json(exact)
    return runs


def _block_run(block: Json, parent: str) -> BlockRun:
    loop_values = block.get("loop_values")
    return BlockRun(
        label=as_text(block.get("label")),
        block_type=as_text(block.get("block_type")),
        status=read_status(block.get("status")),
        failure_reason=as_text(block.get("failure_reason")),
        output=write_output(block.get("output")),
        error_codes=_valid_codes(_block_codes(block)),
        parent_label=parent,
        start_time=read_time(block.get("created_at")),
        end_time=None if block.get("status") == "running" else read_time(block.get("modified_at")),
        loop_values_json=_json(loop_values) if isinstance(loop_values, list) else "",
    )


def _from_outputs(state: Json) -> list[BlockRun]:
    """Build a run's blocks from their outputs, which are all that is known of them without a timeline."""
    # The output of a task_v2 says how it ended, so the one that ended the run can be named.
    error, folded = as_text(state.get("failure_reason")), walk(task_v2.fold(state, []))
    tasks = {block["label"]: block for block, _ in folded if _ended_the_run(block, error)}
    return [
        _block_run(tasks.get(label) or {"label": label, "output": output}, "")
        for label, output in task_v2.outputs_of_run(state)
    ]


def _outputs(state: Json) -> Json:
    return as_mapping(state.get("output") or state.get("outputs"))


def write_output(output: object) -> str:
    """Write a block's output as `BlockRun.output` holds it."""
    if output is None or isinstance(output, str):
        return as_text(output)
    if isinstance(output, dict) and {"status_code", "body", "response_body"} <= output.keys():
        # Readers see only an output's beginning, and an HTTP block's begins with its headers.
        output = {"status_code": None, "body": None} | output
        output = {key: value for key, value in output.items() if key not in ("response_body", "response_headers")}
    return _json(output)


def _run_codes(state: Json, blocks: list[Json], error: str) -> list[str]:
    """List the error codes of the failure that ended the run, without those of earlier failures that it survived."""
    blocks = blocks or [as_mapping(output) | {"output": output} for output in _outputs(state).values()]
    last = [code for block in blocks if _ended_the_run(block, error) for code in _block_codes(block)]
    earlier = {code for block in blocks if not _ended_the_run(block, error) for code in _block_codes(block)}
    return _valid_codes([*last, *(code for code in _codes_in(state) if code not in earlier)])


def _block_codes(block: Json) -> list[str]:
    """List a block's error codes. A browser block has them in its output, and leaves `error_codes` empty."""
    return [*map(as_text, as_list(block.get("error_codes"))), *_codes_in(block.get("output"))]


def _codes_in(result: object) -> list[str]:
    return [as_text(as_mapping(error).get("error_code")) for error in as_list(as_mapping(result).get("errors"))]


def _valid_codes(codes: list[str]) -> list[str]:
    return [code for code in dict.fromkeys(code[:100] for code in codes) if code and code.isprintable()][:20]


# Actions in the browser


def add_actions(run: Run, timeline: list[Json], failed_index: int | None) -> None:
    """Add the typed passwords to a run, and the actions and address of the block at `failed_index`, if any.

    The timeline must have been through `task_v2.fold`.
    """
    blocks = [block for block, _ in walk(timeline)]
    run.typed_passwords.extend(_typed_passwords(blocks))
    if failed_index is None:
        return
    run.page.actions.extend(_last_actions(blocks[failed_index]))
    if address := _clipped(blocks[failed_index].get("final_url")):  # Skyvern notes it only for a code block.
        run.page.url = address
    elif blocks[failed_index].get("task_id") and (address := _last_address(blocks[failed_index])):
        run.page.url, run.page.url_may_be_earlier = address, bool(run.page.actions)


def _last_actions(block: Json) -> list[PageAction]:
    """List a block's last actions, oldest first."""
    return [
        PageAction(
            action_type=_clipped(action.get("action_type")),
            status=_clipped(action.get("status")),
            element=clip(page.element_line(element), TEXT_CHARS) if (element := _element(action)) else "",
            text=_shown_text(action),
            reasoning=_clipped(action.get("reasoning")) or _failed_line(action),
            response=_clipped(action.get("response")),
        )
        for action in _actions(block)[-MAX_ACTIONS:]
    ]


def _failed_line(action: Json) -> str:
    """Say at which line code raised an error of its own. Skyvern notes that as a last action that does nothing."""
    line = as_mapping(action.get("output")).get("code_line") if action.get("action_type") == "null_action" else None
    return f"{FAILED_AT_LINE}{line}" if type(line) is int else ""


def _typed_passwords(blocks: Iterable[Json]) -> list[str]:
    typed = (_typed_text(action) for block in blocks for action in _actions(block) if _is_password(action, block))
    return list(dict.fromkeys(text[:MAX_PASSWORD_CHARS] for text in typed if text))[-MAX_PASSWORDS:]


def _last_address(block: Json) -> str:
    """Return the URL of the block's last action, or else its start URL. That action may have left this page."""
    addresses = [block.get("url"), *(_element(action).get("page_url") for action in _actions(block))]
    return next(filter(None, map(_clipped, reversed(addresses))), "")


def _is_password(action: Json, block: Json) -> bool:
    if element := _element(action):
        return is_password_field(page.attributes_of(element))
    return block.get("block_type") == "login"  # An engine that works from screenshots names no element.


def _shown_text(action: Json) -> str:
    if not (typed := _typed_text(action)):
        option = action.get("option")
        return _clipped(option.get("label") or option.get("value")) if isinstance(option, dict) else ""
    element = _element(action)
    return typed if element and not is_password_field(page.attributes_of(element)) else REDACTED


def _actions(block: Json) -> list[Json]:
    return own_actions([action for action in reversed(as_list(block.get("actions"))) if isinstance(action, dict)])


def _element(action: Json) -> Json:
    element = action.get("skyvern_element_data")
    return element if isinstance(element, dict) and "tagName" in element else {}


def _typed_text(action: Json) -> str:
    return _clipped(action.get("text"))


def _clipped(value: object) -> str:
    return clip(as_text(value), TEXT_CHARS)


# Lists of runs


@dataclass(frozen=True)
class ListedRun:
    """An item of Skyvern's lists of runs. `skyvern_id` and `version_id` name the workflow and the version that ran."""

    run_id: str
    skyvern_id: str
    version_id: str
    create_time: int | None
    unfinished: bool
    completed: bool
    is_test: bool
    """Whether the run only tried blocks out, in Skyvern's editor or for Skyvern's own assistant."""


def read_listed(item: object) -> ListedRun | None:
    """Read an item of a list of runs. Returns None if it names no run of a workflow."""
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


def is_id(value: object) -> bool:
    """Tell whether a value has the form of Skyvern's ids, and so is safe in a URL's path."""
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def started_by(run: Run) -> Iterator[tuple[str, str]]:
    """Yield the id and the workflow's id of each run that this run's workflow_trigger blocks started."""
    for block in run.blocks:
        if block.block_type == "workflow_trigger":
            with contextlib.suppress(ValueError, RecursionError):
                if child := read_listed(json.loads(block.output)):
                    yield child.run_id, child.skyvern_id


# Single fields


def goal_of(workflow: Json) -> str:
    """Return a workflow's title and description, as the goal of its runs."""
    return ": ".join(filter(None, (as_text(workflow.get("title")), as_text(workflow.get("description")))))


def webhook_error(state: Json) -> str:
    """Return why a run's webhook was not delivered, or "". It quotes the receiver's answer, which can be long."""
    return _clipped(state.get("webhook_failure_reason"))


def may_hide_webhook_error(state: Json) -> bool:
    """Tell whether a run has ended and has a webhook, but is in the form that does not say what came of that."""
    has_webhook = as_mapping(state.get("run_request")).get("webhook_url")
    return bool(has_webhook) and "webhook_failure_reason" not in state and not is_unfinished(state)


def unchanged_since(workflow: Json) -> int:
    """Return when a workflow's version was last edited in place, in microseconds, or 0 if it never was."""
    modified = read_time(workflow.get("modified_at"))
    return modified.ToMicroseconds() if modified and modified != read_time(workflow.get("created_at")) else 0


def read_status(value: object) -> RunStatus.ValueType:
    """Read Skyvern's word for the status of a run or a block. One that is not known gives UNSPECIFIED."""
    return _STATUSES.get(as_text(value), RunStatus.RUN_STATUS_UNSPECIFIED)


def read_time(value: object) -> Timestamp | None:
    """Parse one of Skyvern's times, which are in UTC unless they say otherwise. Returns None if it is no time."""
    if not isinstance(value, str):
        return None
    try:
        moment = datetime.fromisoformat(value)
        since = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC) - _EPOCH
    except (ValueError, OverflowError):
        return None
    return Timestamp(seconds=since.days * 86_400 + since.seconds, nanos=since.microseconds * 1000)


def _json(value: object) -> str:
    return as_text(_encode(value))
