"""Finds the writes that a run made outside the browser, and those that a new run could make. This runs in workers.

Today's answers may differ from the recorded ones, so a new run is simulated with every answer unknown, and only its
inputs can rule a write out. From the first branch or loop on unknown data, or block whose failure would be passed over,
every later write is assumed. A write is repeated by the same block however it was edited, by another block with the
same address apart from its query, ids and times, and by a block that is new or now writes elsewhere.

A failed write counts if it may have taken effect: a timeout, a lost connection, a 3xx, 408, 499 or 5xx, or a failure
that may follow a redirect. Any other 4xx does not, nor does a write that never connected or was never rendered.
"""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from workflow_copilot.incidents.reruns.page_code import read_code
from workflow_copilot.incidents.reruns.page_evidence import without_query
from workflow_copilot.proof.replay.record import FAILURE_FLAGS
from workflow_copilot.v1.activity_pb2 import BlockRun, RunStatus
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES, types_with
from workflow_copilot.workflow.model.blocks.effects import READ_METHODS, is_page_code, writes
from workflow_copilot.workflow.model.blocks.row import Trait
from workflow_copilot.workflow.model.code.page.values import HOLE
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.model.templates import TAG
from workflow_copilot.workflow.secrets.redact import SKYVERNS_MASK, parse
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Step
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.simulation.world import Question, Reply, Result

NEVER_BEGAN = re.compile(
    r"Failed to format jinja |Missing variables for '|Invalid Jinja2 in |Failed to format CodeBlock parameters"
    r"|Failed to resolve templates: |Invalid values payload: |Failed to execute code block\. Reason: SyntaxError",
    re.I,
)
"""How the reason begins of a block that failed before it acted."""
_NEVER_SENT = re.compile(r"Invalid url: |URL is required|File not found: |Invalid file URI|Failed to download file")
_NEVER_MAILED = re.compile(
    r"Could not connect to SMTP server |SMTP authentication failed |\(53\d, |\[Errno (?:111|-[235])\] "
)
_NOT_CONNECTED = re.compile(r"HTTP request failed: Cannot connect to host (\S+):(\d+)")
_BAD_ADDRESS = "HTTP request failed: Invalid url: "
_STATUS_IN_REASON = re.compile(r"HTTP (\d{3})\b")
_REFUSALS = frozenset(range(400, 499)) - {408}
_ABOUT_THE_BODY = frozenset({400, 409, 411, 412, 413, 415, 422, 428})
"""The refusals that the GET after a redirect does not get, since it has no body."""
_ANSWERS_A_GET = re.compile(r"HTTP \d{3}: (?:\s*<(?i:!doctype html|html)|.{0,200}\bGET\b)")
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
        is_refused = status in _ABOUT_THE_BODY or (status in _REFUSALS and not _seems_redirected(block, reason, output))
        return None if is_refused else Write(target, 200 <= status < 300, step)
    return None if NEVER_BEGAN.match(reason) or _was_never_sent(block, target, reason) else Write(target, False, step)


def _follows_redirects(block: Block) -> bool:
    return block.data.get("follow_redirects") is None or block.flag("follow_redirects")


def _seems_redirected(block: Block, reason: str, output: dict[str, Any]) -> bool:
    """Whether a failure may be that of the address to which an accepted write was redirected.

    Skyvern records only the last answer. Sites redirect after a write and APIs hardly do, so a form or a page tells.
    """
    is_form = bool(block.data.get("files")) or "form" in _content_type(block.data.get("headers"))
    is_page = "html" in _content_type(output.get("headers"))
    return _follows_redirects(block) and (is_form or is_page or bool(_ANSWERS_A_GET.match(reason)))


def _content_type(headers: object) -> str:
    named = headers.items() if isinstance(headers, dict) else ()
    return next((str(value).lower() for name, value in named if str(name).lower() == "content-type"), "")


def _was_never_sent(block: Block, target: Target, reason: str) -> bool:
    if block.type != "http_request":
        return block.type == "send_email" and bool(_NEVER_MAILED.match(reason))
    if reason.startswith(f"{_BAD_ADDRESS}blocked host"):
        return not _follows_redirects(block)  # Servers behind a proxy often redirect to their inner address.
    scheme, _, rest = target.place.lower().rpartition("://")
    host, unreached = rest.partition("/")[0], _NOT_CONNECTED.match(reason)
    if unreached and HOLE not in host:
        # Any other host or port is one that the answer to the write redirected to.
        own = host if re.search(r":\d+$", host) else f"{host}:{80 if scheme == 'http' else 443}"
        return own == f"{unreached[1].lower()}:{unreached[2]}"
    if unreached or reason.startswith(_BAD_ADDRESS):
        return not _seems_redirected(block, reason, {})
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


def possible_writes(blocks: list[Block]) -> list[NextWrite]:
    """List all that some blocks can write, whatever path a run takes."""
    return [NextWrite(block, _target(block), False) for block in blocks if can_change_things(block)]


def next_writes(workflow: Analysis, parameters: dict[str, Any], *, run_code: bool, seconds: float) -> list[NextWrite]:
    """Simulate a new run, and list its writes. Only its inputs can rule one out, since today's answers are unknown."""
    simulation = simulate(workflow, _Today(), parameters, run_code=run_code, optimistic=True, seconds=seconds)
    steps = [(step, workflow.by_label[step.label]) for step in simulation.steps]
    found = [
        NextWrite(block, _target(block, step), number < simulation.certain_steps)
        for number, (step, block) in enumerate(steps)
        if step.fields is not None and can_change_things(block)
    ]
    graph = workflow.graphs[workflow.top]
    fork = next(([block, *block.loops][-1] for step, block in steps if _leaves_path_open(step, block)), None)
    ahead = graph.order[graph.order.index(fork) :] if fork in graph.order else []
    ahead += [graph.finally_block] if graph.finally_block else []  # It also follows any failure.
    return list(dict.fromkeys([*found, *possible_writes([inner for block in ahead for inner in block.walk()])]))


def _leaves_path_open(step: Step, block: Block) -> bool:
    """Whether a new run may go on from a step in another way than the simulation did, apart from ending there."""
    # A failure in the simulation proves nothing, since the new run may get other data and go on.
    has_failed = step.has_problem and block.type != "terminate"
    return bool(step.unknown) or has_failed or any(map(block.flag, FAILURE_FLAGS))


class _Today:
    """The world of a new run, in which each step succeeds with unknown data. Even a status code is unknown."""

    def answer(self, question: Question) -> Reply:
        return Result(Unknown("only the new run gets this answer")) if question.request else None


def behaviour(block: Block) -> object:
    """Return what decides where a block's writes go, so that a block which now writes elsewhere can be told."""
    if is_page_code(block):
        code = read_code(block.text("code"))
        return [ast.dump(act.node) for act in code.acts if act.may_submit] if code else block.text("code")
    return block.type, _target(block), block.text("navigation_goal"), block.text("prompt")
