"""Pure functions of a Run message: checking it, finding the block that ended it, and fitting it for storage."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from workflow_copilot.errors import invalid, too_large
from workflow_copilot.json_input import parse_object, read_object
from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.runs.shapes import Parser, kind_of
from workflow_copilot.skyvern import page
from workflow_copilot.skyvern.run_json import MAX_ACTIONS, MAX_PASSWORD_CHARS, MAX_PASSWORDS
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import BlockRun, PageAction, Run, RunStatus
from workflow_copilot.workflow.secrets.redact import parse

WENT_WRONG = frozenset({RunStatus.RUN_STATUS_FAILED, RunStatus.RUN_STATUS_TERMINATED, RunStatus.RUN_STATUS_TIMED_OUT})
ENDED = WENT_WRONG | {RunStatus.RUN_STATUS_COMPLETED, RunStatus.RUN_STATUS_CANCELLED}

MAX_ID_CHARS = 200
MAX_CODES = 20
MAX_CODE_CHARS = 100
MAX_BLOCKS = 100_000
MAX_FALLBACKS = 20
HEADER_PASSWORDS = 20
HEADER_ERROR_CHARS = 8000
"""How much of a run's error its header keeps for the rules. An error may quote a long URL before its cause."""
LISTED_CHARS = 500

_STATUS_NAMES = {number: name.removeprefix("RUN_STATUS_").lower() for name, number in RunStatus.items()}
_OUTPUT_ONLY = (
    *("create_time", "update_time", "block_count", "failed_block_label", "activity_status", "shortened"),
    *("fell_back_block_labels", "incident_id", "anomalies"),
)
_LONG_TEXTS = ("page_html", "error", "goal", "inputs_json", "webhook_error")
_NAMES = (
    *("run_id", "workflow_id", "engine", "engine_workflow_id", "engine_version_id"),
    *("browser_session_id", "browser_profile_id"),
)
_TIMESTAMP_SECONDS = range(-62_135_596_800, 253_402_300_800)


@dataclass(frozen=True)
class PackedRun:
    """A run that is ready to be stored. Its header is the run without blocks, inputs and page, for lists and rules."""

    header: Run
    body: bytes
    content_hash: str
    kind: tuple[str, str]
    profile: bytes | None = None
    """The statistics of its outputs, if its data is to be checked."""


def status_name(status: RunStatus.ValueType) -> str:
    """Return a status in lower case and without its prefix, such as "timed_out"."""
    return _STATUS_NAMES[status]


def failed_block(run: Run) -> BlockRun | None:
    """Find the block execution that ended a failed run.

    Others may have failed too: before it with continue_on_failure, around it as a loop, or after it as the finally
    block. So this is the last failure that the run's error quotes, or else the last of all.
    """
    if run.status not in WENT_WRONG:
        return None
    failed = [block for block in reversed(run.blocks) if block.status in WENT_WRONG]
    error = run.error[:HEADER_ERROR_CHARS]
    quoted = (block for block in failed[:1000] if block.failure_reason and block.failure_reason[:200] in error)
    return next(quoted, failed[0] if failed else None)


def lacks_failed_page(run: Run) -> bool:
    """Tell whether a real run failed in code that was on a web page, and has no record of that page."""
    block, has_page = failed_block(run), run.page_html and not run.page.earlier_block_label
    was_on_a_page = block is not None and block.block_type == "code" and run.page.url.startswith("http")
    return was_on_a_page and not (has_page or run.copilot_test)


def check(run: Run, max_bytes: int) -> None:
    """Raise ServiceError, naming the field at fault, if a run is malformed or too large. An empty run_id passes."""
    _check_size(run, max_bytes)
    for name in _NAMES:
        _check_name(f"run.{name}", getattr(run, name), MAX_ID_CHARS)
    if run.status == RunStatus.RUN_STATUS_UNSPECIFIED:
        raise invalid("run.status", "is required")
    if run.status == RunStatus.RUN_STATUS_SKIPPED:
        raise invalid("run.status", "is SKIPPED, which only a block can be")
    if run.inputs_json:
        read_object("run.inputs_json", run.inputs_json)
    _check_execution("run", run)
    for index, block in enumerate(run.blocks):
        _check_execution(f"run.blocks[{index}]", block)


def _check_size(run: Run, max_bytes: int) -> None:
    if (size := run.ByteSize()) > max_bytes:
        sizes = {name: len(getattr(run, name).encode()) for name in _LONG_TEXTS}
        sizes["page"] = run.page.ByteSize()
        sizes["blocks"] = size - sum(sizes.values())
        largest = max(sizes, key=sizes.__getitem__)
        raise too_large("run", size, max_bytes, f"bytes, {sizes[largest]:,} of them in run.{largest}")
    if len(run.blocks) > MAX_BLOCKS:
        raise too_large("run.blocks", len(run.blocks), MAX_BLOCKS, "entries")
    if len(run.page.actions) > MAX_ACTIONS:
        raise too_large("run.page.actions", len(run.page.actions), MAX_ACTIONS, "entries")
    if len(run.typed_passwords) > MAX_PASSWORDS:
        raise too_large("run.typed_passwords", len(run.typed_passwords), MAX_PASSWORDS, "entries")
    if (longest := max(map(len, run.typed_passwords), default=0)) > MAX_PASSWORD_CHARS:
        raise too_large("run.typed_passwords", longest, MAX_PASSWORD_CHARS, "characters")


def _check_name(field: str, name: str, max_chars: int) -> None:
    if len(name) > max_chars:
        raise too_large(field, len(name), max_chars, "characters")
    if not name.isprintable():
        raise invalid(field, "has a character that is not printable")


def _check_execution(field: str, execution: Run | BlockRun) -> None:
    if execution.status not in _STATUS_NAMES:
        raise invalid(f"{field}.status", f"is {execution.status}, which is not a RunStatus")
    if codes := execution.error_codes:  # Even an empty repeated field is slow to iterate.
        if len(codes) > MAX_CODES:
            raise too_large(f"{field}.error_codes", len(codes), MAX_CODES, "entries")
        for code in codes:
            _check_name(f"{field}.error_codes", code, MAX_CODE_CHARS)
    for name in ("start_time", "end_time"):
        if execution.HasField(name):
            time = getattr(execution, name)
            if time.seconds not in _TIMESTAMP_SECONDS or not 0 <= time.nanos < 10**9:
                raise invalid(f"{field}.{name}", "is not a time between the years 1 and 9999")


def pack(given: Run, max_bytes: int, *, shortened: bool = False, parse: Parser = parse) -> PackedRun:
    """Validate a run and prepare it for storage: fill in its computed fields, and build its header and hashes."""
    run = _copy(given, without=_OUTPUT_ONLY)
    run.DiscardUnknownFields()
    check(run, max_bytes)
    content_hash = hashlib.sha256(run.SerializeToString(deterministic=True)).hexdigest()
    run.block_count, run.shortened = len(run.blocks), shortened
    if block := failed_block(run):
        run.failed_block_label = clip(block.label, MAX_ID_CHARS)
    run.fell_back_block_labels.extend(
        clip(code.label, MAX_ID_CHARS) for code in code_that_fell_back(run)[:MAX_FALLBACKS]
    )
    header = _copy(run, without=("blocks", "inputs_json", "page_html", "page"))
    del header.typed_passwords[:-HEADER_PASSWORDS]  # Its error may quote one of the last.
    header.goal, header.error = clip(run.goal, LISTED_CHARS), clip(run.error, HEADER_ERROR_CHARS)
    header.webhook_error = clip(run.webhook_error, LISTED_CHARS)
    header.shortened = shortened or (header.goal, header.webhook_error) != (run.goal, run.webhook_error)
    # Protobuf does not free the memory of cleared fields, so the header is copied again.
    return PackedRun(_copy(header), run.SerializeToString(), content_hash, kind_of(run, parse))


def shrink(run: Run, max_bytes: int) -> Run:
    """Return the run if it fits, or else a copy with its longest texts cut and, at worst, its oldest blocks dropped."""
    try:
        parse_object(run.inputs_json or "{}")
    except ValueError:  # Skyvern takes inputs that `pack` would refuse, such as those nested very deeply.
        run = _copy(run, without=["inputs_json"])
        run.shortened = True
    if run.ByteSize() <= max_bytes:
        return run
    run = _copy(run)
    run.shortened = True
    texts: list[tuple[Run | BlockRun | PageAction, str]] = [(run, "error"), (run, "goal"), (run, "webhook_error")]
    texts += [(action, name) for action in run.page.actions for name in ("element", "text", "reasoning", "response")]
    of_a_block = ("output", "loop_values_json", "failure_reason", "label", "block_type")
    texts += [(block, name) for block in run.blocks for name in of_a_block]
    if len(run.inputs_json.encode()) > max_bytes // 2:
        run.inputs_json = ""  # Cut, it would not be JSON.
    if len(run.page.screenshot) > max_bytes // 2:
        run.page.screenshot = b""
    chars = max_bytes
    while run.ByteSize() > max_bytes and chars > MAX_ID_CHARS:
        chars = max(chars // 2, MAX_ID_CHARS)
        run.page_html = page.shorten(run.page_html, chars)
        for message, name in texts:
            if len(text := getattr(message, name)) > chars:
                setattr(message, name, clip(text, chars))
    while run.ByteSize() > max_bytes and run.blocks:
        del run.blocks[: len(run.blocks) // 10 + 1]
    return run


def _copy(run: Run, without: Sequence[str] = ()) -> Run:
    copy = Run()
    copy.CopyFrom(run)
    for name in without:
        copy.ClearField(name)  # type: ignore[arg-type]
    return copy


def is_real(run: Run) -> bool:
    """Tell whether a run is a real run of a stored workflow, and not a test. Only those count for incidents."""
    return bool(run.workflow_id) and not run.copilot_test


def has_data(run: Run) -> bool:
    """Tell whether a run is a real one that completed, so that its data is checked."""
    return is_real(run) and run.status == RunStatus.RUN_STATUS_COMPLETED
