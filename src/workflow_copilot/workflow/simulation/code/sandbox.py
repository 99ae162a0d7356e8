"""Runs a code block's program in a sandbox, and decides whether Skyvern's CPython would have done the same.

The sandbox is Monty, an interpreter for a subset of Python. It runs in a separate process with no files, network or
environment, under caps on time and memory. The program can reach only the callbacks of its `Session` and a clock,
which tells the simulated date.

A result is reported only if CPython would give it too. So an error counts only if the code raised it itself, or if its
type and message are known to be CPython's. Any other error may be a gap in Monty, and makes the result Undecided. So
does code that gives different results at the two ends of the simulated day.
"""

import atexit
import datetime
import functools
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from ...document.tree import same
from ...wording import escaped
from ..unknown import MARKER_PREFIX, MAX_DEPTH, Markers, OutputParameter, Unknown, is_too_deep, map_leaves
from .program import Program

if TYPE_CHECKING:
    from pydantic_monty import Monty

MAX_SECONDS = 1
MAX_BYTES = 64 << 20

SENTINEL = secrets.token_hex(8)
"""prelude.txt writes this in place of a value that is not JSON, and at the start of an ErrorCode's message."""

_TYPES = {kind.__name__: kind for kind in (str, int, float, bool, list, dict, tuple, set, type(None), CoroutineType)}
_TYPE = rf"[\"']?(?:{'|'.join(_TYPES)})[\"']?"
_CPYTHON_TYPE_ERROR = re.compile(
    rf"unsupported operand type\(s\) for (?:[-+*/]|//)=?: {_TYPE} and {_TYPE}"
    rf"|'[<>]=?' not supported between instances of {_TYPE} and {_TYPE}|can only concatenate {_TYPE} .*"
    rf"|{_TYPE} object (?:is not (?:subscriptable|iterable|callable)|does not support item assignment)"
    rf"|object of type {_TYPE} has no len\(\)|\w+ indices must be integers.*|(?:int|float)\(\) argument must be .*"
    rf"|sequence item \d+: expected str instance, {_TYPE} found|argument of type {_TYPE} is not .*iterable"
    rf"|can't multiply sequence by non-int of type {_TYPE}|cannot unpack non-iterable {_TYPE} object"
    rf"|type {_TYPE} doesn't define __round__ method|bad operand type for .*: {_TYPE}|.*unhashable type: {_TYPE}\)?"
    rf"|keys must be str, .*|the JSON object must be str.*|expected string or bytes-like object, got {_TYPE}"
    r"|Circular reference detected|can only join an iterable|unsupported format string passed to .*"
)
_CPYTHON_ERRORS = frozenset(
    {"KeyError", "IndexError", "ValueError", "Exception", "RuntimeError", "AssertionError", "ZeroDivisionError"}
    | {"StopIteration", "UnboundLocalError", "JSONDecodeError"}
)
"""The sandbox raises these errors where CPython does, but often with other messages."""
_CPYTHON_MESSAGES = re.compile(
    r"KeyError: '[A-Za-z_][\w -]*'|(?:Index|Name|Assertion)Error: .*|AttributeError: '.*"
    r"|ValueError: (?:invalid literal for int|could not convert string to float).*"
    r"|TypeError: (?!.*(?:unhashable|container)).*"
)
"""The sandbox words these errors exactly as CPython does, so code may read their messages."""


@dataclass(frozen=True)
class Returned:
    """The code ran to its end, and gave this value."""

    value: Any
    changed: dict[str, Any] = field(default_factory=dict)
    """The inputs that the code changed in place."""
    files: list[Any] | Unknown | None = None
    """The files that the code downloaded, if any."""


@dataclass(frozen=True)
class Raised:
    """The code raised an error that it would also raise in Skyvern."""

    reason: str
    error_code: str = ""
    changed: dict[str, Any] = field(default_factory=dict)
    is_playwrights: bool = False
    """The error came from a use of the browser, and the code let it pass."""
    quotes_playwright: bool = False
    """The error holds one of Playwright's messages, whose real words are not known."""


@dataclass(frozen=True)
class Undecided:
    """The sandbox cannot tell what the code would do in Skyvern."""

    reason: str


DEPENDS_ON_THE_TIME = Undecided("its code depends on the time of day")


def execute(program: Program, inputs: dict[str, Any], today: str) -> Returned | Raised | Undecided | Unknown:
    """Run a program on its inputs. Returns Unknown if the code reads an unknown part of them.

    `today` is the run's date, or empty if that is not known.
    """
    session = Session(program, inputs, day_of(today)[:1])
    answer = session.run()
    if session.doubt is not None:
        return session.doubt
    if session.clock_reads and answer != Session(program, inputs, day_of(today)[1:]).run():
        return DEPENDS_ON_THE_TIME
    return ending_of(session, answer)


def day_of(today: str) -> tuple[str, str]:
    """Return the first and the last moment of a date, or two empty texts if it is empty."""
    return (f"{today}T00:00:00", f"{today}T23:59:59.9") if today else ("", "")


def ending_of(session: "Session", answer: Any) -> Returned | Raised | Undecided:
    """Read what a session's program gave."""
    markers = session.markers
    result, after, raised = answer
    if not (_is_loadable(result or "null") and _is_loadable(after)):
        return Undecided(f"its result is nested deeper than the limit of {MAX_DEPTH}, or has too long a number")
    changed = {
        key: _restored(json.dumps(new), markers)
        for key, old, new in zip(session.inputs, session.values, json.loads(after), strict=True)
        if not same(old, new)
    }
    if raised is None:
        return Returned(_restored(result, markers), changed)
    kind, message, raised_by_code = raised
    if message.startswith(SENTINEL):
        code, reasoning = json.loads(message.removeprefix(SENTINEL))
        return Raised(reasoning, code, changed)
    if not raised_by_code and (doubt := session.why_cpython_may_differ(kind, message)):
        return Undecided(doubt)
    return Raised(f"its code raises {format_error(kind, message)}", "", changed)


def _is_loadable(text: str) -> bool:
    try:
        return not is_too_deep(json.loads(text))
    except (ValueError, RecursionError):
        return False


def _restored(text: str, markers: Markers) -> Any:
    not_json = Unknown("Skyvern puts a note of its own in place of a value that is not JSON", is_text=True)

    def restore(leaf: Any) -> Any:
        return not_json if isinstance(leaf, OutputParameter) or (isinstance(leaf, str) and SENTINEL in leaf) else leaf

    return map_leaves(markers.loads(text), restore)


class Session:
    """One run of a program in the sandbox. Afterwards `doubt` says why its result cannot be trusted, or is None."""

    def __init__(self, program: Program, inputs: dict[str, Any], times: tuple[str, ...]) -> None:
        """The clock tells each of the `times` in turn, and then stays at the last."""
        self.program, self.inputs, self.times = program, inputs, times
        self.markers = Markers()
        self.values = map_leaves(list(inputs.values()), self._marked)
        self.doubt: Undecided | Unknown | None = None
        self.clock_reads = 0

    def run(self) -> Any:
        from pydantic_monty import MontyError

        try:
            with _pool().checkout(
                limits={"max_feed_duration_secs": MAX_SECONDS, "max_memory": MAX_BYTES, "max_suspensions": 100_000},
                os_policy={"datetime": "call_host", "sleep": "zero"},
                assert_message_annotations=False,
            ) as session:
                return session.feed_run(
                    self.program.text,
                    inputs={"__inputs": self.values, "__sentinel": SENTINEL, "__marker_prefix": MARKER_PREFIX},
                    external_lookup={f"_{call.__name__}": call for call in self._callbacks()},
                    print_callback=lambda stream, text: None,
                    os=self._clock,
                )
        except MontyError as error:
            cause = error.exception()
            kind = "TimeoutError" if getattr(error, "timed_out", False) else type(cause).__name__
            self._unsure(self.why_cpython_may_differ(kind, str(cause)) or _unsupported(kind, str(cause)))
            return None

    def why_cpython_may_differ(self, kind: str, message: str, *, reads_message: bool = False) -> str:
        return _why_cpython_may_differ(self.program, kind, message, reads_message=reads_message)

    def _callbacks(self) -> list[Callable[..., Any]]:
        return [self._unsure, self._on_caught, self._on_unknown, self._key_of]

    def _marked(self, leaf: Any) -> Any:
        return self.markers.add(leaf) if isinstance(leaf, Unknown) else leaf

    def _unsure(self, reason: str) -> None:
        if reason and self.doubt is None:
            self.doubt = Undecided(reason)

    def _on_unknown(self, text: str) -> None:
        """Stop the program because it read an unknown input, whose marker string is in `text`."""
        if self.doubt is None:
            self.doubt = next(iter(self.markers.split(text)[1]), Unknown("its code cuts up a value that is unknown"))
        raise RuntimeError

    def _key_of(self, marker: Any) -> str:
        found = self.markers.split(marker)[1] if isinstance(marker, str) else []
        if found and isinstance(found[0], OutputParameter):
            return found[0].key
        self._unsure("its code takes the key of something that is not a loop's output_parameter")
        return ""

    def _on_caught(self, kind: str, message: str, reads_message: bool) -> None:
        self._unsure(self.why_cpython_may_differ(kind, message, reads_message=reads_message))

    def _clock(self, *, name: str, args: tuple[Any, ...], **_: Any) -> Any:
        """Answer the program's calls to the operating system. It can make none but those that read the clock."""
        self.clock_reads += 1
        try:
            now = datetime.datetime.fromisoformat(self.times[: self.clock_reads][-1])
        except ValueError:
            self._unsure("its code reads the clock, and the case gives no `today`")
            raise
        if name == "date.today":
            return now.date()
        return now.replace(tzinfo=datetime.UTC).astimezone(args[0]) if args and args[0] else now


def _why_cpython_may_differ(program: Program, kind: str, message: str, *, reads_message: bool) -> str:
    """Say why CPython may not raise an error that the sandbox raised, or return "" if it would."""
    kind = kind.rpartition(".")[2]
    if kind == "TimeoutError":
        return f"its code was stopped at the limit of {MAX_SECONDS} second for one code block"
    if kind == "MemoryError":
        return f"its code was stopped at the limit of {MAX_BYTES >> 20} MiB for one code block"
    if kind == "RecursionError":
        return "its code was stopped at the limit of 1,000 nested calls"
    if reads_message and not _CPYTHON_MESSAGES.fullmatch(f"{kind}: {message}"):
        return f"its code reads the message of a {kind}, which the sandbox words in its own way"
    if kind == "AttributeError":
        found = re.fullmatch(r"'(\w+)' object has no attribute '(\w+)'", message)
        is_cpythons = bool(found and found[1] in _TYPES and not hasattr(_TYPES[found[1]], found[2]))
        is_cpythons |= message.startswith("Skyvern gives")
    elif kind == "TypeError":
        is_cpythons = bool(_CPYTHON_TYPE_ERROR.fullmatch(message))
    elif kind == "NameError":
        is_cpythons = message.removeprefix("name '").removesuffix("' is not defined") in program.missing_names
    else:
        is_cpythons = kind in _CPYTHON_ERRORS and not re.search("(?i)monty|supported|limit", message)
    return "" if is_cpythons else _unsupported(kind, message)


def _unsupported(kind: str, message: str) -> str:
    return f"its code may use Python that the sandbox lacks ({format_error(kind, message)})"


def format_error(kind: str, message: str) -> str:
    return escaped(f"{kind}: {message}"[:300] if message else kind)


@functools.cache
def _pool() -> "Monty":
    """Start the pool of sandbox processes, when the first code block needs it. It is closed when this process exits."""
    from pydantic_monty import Monty

    pool = Monty(min_processes=0, max_processes=2, request_timeout=MAX_SECONDS + 10).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool
