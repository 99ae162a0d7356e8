"""Finds the writes that a run made outside the browser, and those that a new run could make. This runs in workers."""

import ast
import re
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from workflow_copilot.incidents.reruns.page_code import read_code
from workflow_copilot.incidents.reruns.page_evidence import without_query
from workflow_copilot.proof.replay.record import SKYVERNS_MASK
from workflow_copilot.proof.replay.request_keys import RequestKeys
from workflow_copilot.proof.replay.responses import Exchange
from workflow_copilot.v1.activity_pb2 import BlockRun, RunStatus
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES, types_with
from workflow_copilot.workflow.model.blocks.effects import READ_METHODS, is_page_code, writes
from workflow_copilot.workflow.model.blocks.row import Trait
from workflow_copilot.workflow.model.code.page.values import HOLE
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.model.templates import TAG
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Outcome, Step
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.simulation.world import Question, Reply

NEVER_BEGAN = re.compile(
    r"Failed to format jinja |Missing variables for '|Invalid Jinja2 in |Failed to format CodeBlock parameters"
    r"|Failed to resolve templates: |Invalid values payload: |Failed to execute code block\. Reason: SyntaxError",
    re.I,
)
"""How the reason begins of a block that failed before it acted."""
_NEVER_SENT = re.compile(
    r"(?:HTTP request failed: )?Invalid url: |URL is required|File not found: |Invalid file URI|Failed to download file"
)
_NOT_CONNECTED = re.compile(r"HTTP request failed: Cannot connect to host (\S+):\d+")
_STATUS_IN_REASON = re.compile(r"HTTP (\d{3})\b")
_REFUSALS = frozenset(range(400, 499)) - {408}
_SIGN_IN_PATH = re.compile(r"/(?:token|log-?in|sign[-_]?in|sessions?|auth|authenticate)/?$", re.I)
_ACTING_TYPES = types_with(Trait.MAY_WRITE) & BROWSER_TYPES
_WHAT_IT_DOES = {
    "send_email": ("an email to", "recipients"),
    "human_interaction": ("a request for approval to", "recipients"),
    "google_sheets_write": ("a write to the sheet", "spreadsheet_url"),
    "workflow_trigger": ("a run of the workflow", "workflow_permanent_id"),
    "file_upload": ("an upload to", "storage_type"),
    "file_download": ("an upload to", "download_target"),
    "upload_to_s3": ("an upload of", "path"),
}
"""For each type that writes, but for http_request: the words for its write, and the field that says where it goes."""


class Target(NamedTuple):
    """What a write is and where it goes, such as "POST" and an address. `place` has a HOLE for each unknown part."""

    action: str
    place: str

    def __str__(self) -> str:
        return f"{self.action} {self.place.replace(HOLE, '…')}".strip()

    def may_be(self, other: "Target") -> bool:
        """Whether two writes may be the same, whatever their bodies and whatever ids or times their addresses have."""
        if not (self.action.isupper() and other.action.isupper()):
            return self.action == other.action
        ours, theirs = _without_ids(self.place), _without_ids(other.place)
        if HOLE not in ours + theirs:
            return ours == theirs
        (our_start, *_, our_end), (their_start, *_, their_end) = (
            (text.partition(HOLE)[0], text.rpartition(HOLE)[2]) for text in (ours, theirs)
        )
        starts_alike = our_start.startswith(their_start) or their_start.startswith(our_start)
        return starts_alike and (our_end.endswith(their_end) or their_end.endswith(our_end))


@dataclass(frozen=True)
class Write:
    """One write that a run made, or may have made."""

    target: Target
    is_certain: bool
    step: Step | None


def acts_in_browser(block: Block) -> bool:
    """Whether a block can submit something in the browser."""
    if is_page_code(block):
        return (code := read_code(block.text("code"))) is None or any(act.may_submit for act in code.acts)
    return block.type in _ACTING_TYPES and (block.type != "task" or bool(block.text("navigation_goal")))


def can_change_things(block: Block) -> bool:
    return _may_write(block) or acts_in_browser(block)


def _may_write(block: Block) -> bool:
    return not block.type or writes(block)  # A type that only a later Skyvern has may do anything.


def write_of(block: Block, recorded: BlockRun, step: Step | None) -> Write | None:
    """Return the write of one execution, unless it surely made none. `step` is that execution in a simulation."""
    output = parse(recorded.output) if block.type == "http_request" else None
    output = output if isinstance(output, dict) else {}
    target, reason = _target(block, step), recorded.failure_reason
    if isinstance(url := output.get("request_url"), str):
        method = str(output.get("request_method") or target.action).upper()
        target = Target(method, without_query(SKYVERNS_MASK.sub(HOLE, url)))
    if target.action in READ_METHODS or not (_may_write(block) or output) or _only_asks(target, block):
        return None
    if recorded.status == RunStatus.RUN_STATUS_COMPLETED:
        return Write(target, True, step)
    status = output.get("status_code") or (int(found[1]) if (found := _STATUS_IN_REASON.match(reason)) else None)
    if block.type == "http_request" and isinstance(status, int):
        return None if status in _REFUSALS else Write(target, 200 <= status < 300, step)
    if NEVER_BEGAN.match(reason) or (block.type == "http_request" and _was_never_sent(target, reason)):
        return None
    return Write(target, False, step)


def _was_never_sent(target: Target, reason: str) -> bool:
    if unreached := _NOT_CONNECTED.match(reason):
        # Another host than its own is one that the answer to the write redirected to.
        host = _collection(target.place)[0]
        return HOLE in host or unreached[1].lower() in (host, host.rpartition(":")[0])
    return bool(_NEVER_SENT.match(reason))


def _only_asks(target: Target, block: Block) -> bool:
    """Whether a POST is shown to be a GraphQL query, or a sign-in."""
    body = block.data.get("body")
    if target.action != "POST" or not isinstance(body, dict):
        return False
    if isinstance(query := body.get("query"), str) and body.keys() <= {"query", "variables", "operationName"}:
        return bool(re.match(r"\s*(?:query\b[^{]*)?\{\s*\w", query)) and "mutation" not in query
    has_secret = any(re.fullmatch("password|(?:client_?)?secret", str(name), re.I) for name in body)
    is_grant = body.get("grant_type") in ("client_credentials", "password")
    return is_grant or (has_secret and bool(_SIGN_IN_PATH.search(target.place)))


def _target(block: Block, step: Step | None = None) -> Target:
    if block.type == "http_request":
        url = step.request.url if step and step.request else block.text("url")
        return Target((block.text("method") or "GET").upper(), without_query(_with_holes(url)))
    action, field = _WHAT_IT_DOES.get(block.type, ("whatever that block does", ""))
    place = (step.fields if step and step.fields else block.data).get(field) or ""
    return Target(action, ", ".join(map(_with_holes, place if isinstance(place, list) else [place])))


def _with_holes(value: object) -> str:
    if isinstance(value, Unknown):
        return HOLE.join(value.pieces)
    return HOLE if "{%" in str(value) else TAG.sub(HOLE, str(value))


@lru_cache(4096)
def _without_ids(address: str) -> str:
    """Drop an address's scheme, and put a HOLE for each part of its path that has a digit or is a long word."""
    host, slash, path = address.lower().rpartition("://")[2].rstrip("/").partition("/")
    parts = (HOLE if re.search(r"\d|\w{20}", part) else part for part in path.split("/"))
    return host + slash + "/".join(parts)


# What a new run does


class NextWrite(NamedTuple):
    """A write, or a step in the browser, that a new run would or may make."""

    block: Block
    target: Target
    is_certain: bool


def possible_writes(workflow: Analysis) -> list[NextWrite]:
    """List all that a workflow can write, whatever path a run takes."""
    return [NextWrite(block, _target(block), False) for block in workflow.blocks if can_change_things(block)]


def next_writes(
    workflow: Analysis,
    parameters: dict[str, Any],
    exchanges: list[Exchange],
    written: Collection[Target],
    *,
    run_code: bool,
    seconds: float,
) -> list[NextWrite]:
    """Simulate a new run on the recorded answers, and list its writes. Where that cannot tell, all are possible."""
    world = _Today(workflow, exchanges, written)
    simulation = simulate(workflow, world, parameters, run_code=run_code, optimistic=True, seconds=seconds)
    found = [
        NextWrite(block, _target(block, step), number < simulation.certain_steps)
        for number, step in enumerate(simulation.steps)
        if step.fields is not None and can_change_things(block := workflow.by_label[step.label])
    ]
    # A failure in the simulation proves nothing, since the new run may get other data and go on.
    is_whole = simulation.outcome in (Outcome.COMPLETED, Outcome.TERMINATED)
    is_whole = is_whole and simulation.certain_steps == len(simulation.steps)
    is_whole = is_whole and not any(one.has_problem and one.block_type != "terminate" for one in simulation.steps)
    return list(dict.fromkeys(found if is_whole else [*found, *possible_writes(workflow)]))


class _Today:
    """The world of a new run. What failed now succeeds with unknown data, and so does what the run's writes touched."""

    def __init__(self, workflow: Analysis, exchanges: list[Exchange], written: Collection[Target]) -> None:
        self._keys = RequestKeys(workflow)
        self._answers: dict[str, deque[Exchange]] = {}
        touched = {_collection(target.place) for target in written}
        for one in exchanges:
            url = one.key.parts.get("url") if one.key.block.type == "http_request" else None
            if one.succeeded and (url is None or _collection(without_query(_with_holes(url))) not in touched):
                self._answers.setdefault(one.key.lookup, deque()).append(one)

    def answer(self, question: Question) -> Reply:
        key = self._keys.read(question)
        unused = self._answers.get(key.lookup) if key else None
        return unused.popleft().answer if unused else None


def _collection(address: str) -> tuple[str, ...]:
    """Return an address's host and the first name in its path, such as "orders" in /api/v2/orders/7/ship."""
    host, *path = address.lower().rpartition("://")[2].split("/")
    return host, next((part for part in path if not re.fullmatch(r"api|rest|v?[\d.]*", part)), "")


def behaviour(block: Block) -> object:
    """Return what decides where a block's writes go, so that a block which now writes elsewhere can be told."""
    if is_page_code(block):
        code = read_code(block.text("code"))
        return [ast.dump(act.node) for act in code.acts if act.may_submit] if code else block.text("code")
    return block.type, _target(block), block.text("navigation_goal"), block.text("prompt")
