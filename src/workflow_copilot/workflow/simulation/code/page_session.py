"""Runs code that uses the browser in the sandbox, and passes each use on to a `PageDriver`.

The sandbox's cap on time leaves out the time in the driver. Code that reads the clock is run again at other times of
the day, as any code is, but then against the answers of the first run, so the driver sees each call once.

Code may catch, print or raise again an error of the page, but any other use of its message or type is unknown. A secret
that is passed whole to the page is compared with the one that the run typed, and any other use of it is unknown too. A
credential's fields other than `username` and `password` are assumed to exist.
"""

import difflib
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ...model.code.page.api import Member, members, python_spelling
from ...secrets.redact import STARS
from ...wording import advice, escaped, nearest, quote
from ..page_driver import PAGE, Handle, PageCall, PageDriver, PageError, PageStop
from ..unknown import MARKER_PREFIX, Unknown, map_leaves, unknowns_in
from .page_objects import USUAL_FIELDS, Login, member_of, signature_fault, text_fault, wrapper_name
from .page_program import page_program_of
from .sandbox import DEPENDS_ON_THE_TIME, SENTINEL, Raised, Returned, Session, Undecided, day_of, ending_of

MAX_CALLS = 20_000
MAX_PAUSE_SECONDS = 240
"""Skyvern ends code after 300 seconds. Past this much of pauses, that depends on how long the page takes."""

_ERROR = re.compile(rf"error{SENTINEL[::-1]}(\d+)x")
"""The code sees this in place of the message of an error from the page. It holds the error's number."""
_READS_A_SECRET = "its code works on the text of a secret, which is not known"


@dataclass(frozen=True)
class PageCode:
    """One execution of a block's code."""

    rendered: str
    written: str
    inputs: dict[str, Any]
    today: str
    deadline: float
    """When the simulation must end, by `time.monotonic`."""


def execute_on_pages(code: PageCode, driver: PageDriver) -> tuple[Returned | Raised | Undecided, str]:
    """Run code against a driver. Returns how it ended, and what was assumed or ""."""
    morning, evening = day_of(code.today)
    tape = _Tape(driver)
    session = _PageSession(code, (morning,), tape)
    answer = session.run()
    if tape.fault:
        raise tape.fault
    # The last try lets time pass while the code runs.
    for times in [(evening,), (morning, evening)][: session.clock_reads if code.today else 0]:
        again = _Rerun(tape)
        if _PageSession(code, times, again).run() != answer or not again.is_the_same:
            return DEPENDS_ON_THE_TIME, ""
    if session.doubt is not None:
        return Undecided(session.doubt.reason), ""
    ending = ending_of(session, answer)
    if isinstance(ending, Raised):
        ending = session.reworded(ending, message=answer[2][1])
    elif isinstance(ending, Returned):
        unnamed = Unknown("the pages do not show the downloaded file") if session.has_downloaded else None
        ending = replace(ending, files=driver.downloaded_files() or unnamed)
    return ending, session.assumed


class _Tape(PageDriver):
    """Keeps each call to a driver, with its result or error."""

    def __init__(self, driver: PageDriver) -> None:
        self.driver = driver
        self.calls: list[tuple[PageCall, Any]] = []
        self.fault: Exception | None = None
        """Any other error of the driver. It is not the code's, so the code must not see it."""

    def call(self, call: PageCall) -> Any:
        try:
            result = self.driver.call(call)
        except (PageError, PageStop) as error:
            self.calls.append((call, error))
            raise
        except Exception as error:
            self.fault = error
            raise PageStop from error
        self.calls.append((call, result))
        return result


class _Rerun(PageDriver):
    """Answers from a tape, for as long as the calls are the same."""

    def __init__(self, tape: _Tape) -> None:
        self._left = tape.calls[::-1]
        self._has_differed = False

    @property
    def is_the_same(self) -> bool:
        return not (self._left or self._has_differed)

    def call(self, call: PageCall) -> Any:
        expected, result = self._left.pop() if self._left else (None, None)
        if expected is None or _comparable(call) != _comparable(expected):
            self._has_differed = True
            raise PageStop(DEPENDS_ON_THE_TIME.reason)
        if isinstance(result, Exception):
            raise result
        return result


def _comparable(call: PageCall) -> Any:
    data = map_leaves([*call.args, call.kwargs], lambda leaf: (leaf.source,) if isinstance(leaf, Unknown) else leaf)
    return call.target, call.name, data


class _PageSession(Session):
    """One run of page code. The functions of page_prelude.txt call its callbacks, which ask the driver."""

    def __init__(self, code: PageCode, times: tuple[str, ...], driver: PageDriver) -> None:
        has_unknowns = any(unknowns_in([value for value in code.inputs.values() if not _is_secret(value)]))
        program = page_program_of(code.rendered, tuple(code.inputs), has_unknowns=has_unknowns)
        super().__init__(program, {key: code.inputs[key] for key in program.inputs}, times)
        self.assumed = ""
        self.has_downloaded = False
        self._code, self._driver = code, driver
        self._lines = _written_lines(code.rendered, code.written)
        self._objects: list[Handle | Unknown] = [PAGE]
        """The code knows each by its place here."""
        self._numbers = {PAGE: 0}
        self._errors: list[str] = []
        self._calls = self._raised_at = 0
        self._paused = 0.0
        self._is_all_wrapped = True
        """Whether the code has only objects that it got through Skyvern's wrappers."""
        if any(isinstance(one, Login) and one.is_open for one in code.inputs.values()) and program.missing_names:
            self._unsure("its code uses a name that may be a field of its credential")

    def reworded(self, raised: Raised, message: str) -> Raised:
        """Give a failure its line, and the words of the page's errors."""
        if error := _ERROR.fullmatch(message):
            return replace(raised, reason=self._errors[int(error[1])], is_playwrights=True)
        reason, count = _ERROR.subn(lambda error: self._errors[int(error[1])], raised.reason)
        if not raised.error_code:
            reason = f"line {self._raised_at} of {reason}" if self._raised_at else reason
            if self._errors and not count:
                reason += f"; before that, {self._errors[-1]}"
        return replace(raised, reason=reason.replace("__Handle", "Playwright object"), quotes_playwright=count > 0)

    def why_cpython_may_differ(self, kind: str, message: str, *, reads_message: bool = False) -> str:
        if _ERROR.fullmatch(message):
            return ""
        if "__Secret" in message:
            return _READS_A_SECRET
        if "__Handle" in message and kind == "TypeError" and not reads_message and "unhashable" not in message:
            # Playwright's objects have no operators, length or items, and nor has None.
            message = message.replace("__Handle", "NoneType")
        return super().why_cpython_may_differ(kind, message, reads_message=reads_message)

    def _callbacks(self) -> list[Callable[..., Any]]:
        return [
            *super()._callbacks(),
            *(self._kind_of, self._check_arguments, self._call, self._cannot_await, self._stop),
            *(self._secret_input, self._on_error_read, self._on_raised),
        ]

    def _kind_of(self, number: int, name: str, line: int) -> str:
        target = self._objects[number]
        if isinstance(target, Login):
            if not target.may_have(name):
                self._stop(f"its code uses {quote(name)} of the credential {quote(target.key)}")
            return "property"
        if isinstance(target, Unknown):
            self._stop(_READS_A_SECRET)
        member = self._member(target, name, line)
        if member.kind == "varies":
            self._stop(f"{quote(name)} differs between versions of Playwright")
        return "future" if name == "value" and not member.owner else member.kind

    def _member(self, target: Handle | None, name: str, line: int) -> Member:
        member = member_of(target, name)
        if member is None:
            if not (target and members(target.kind)) or name.startswith("__"):
                self._stop(f"line {self._line(line)} of its code uses `async with`, or its result, in an unusual way")
            lacks = f"uses {quote(name)}, which Playwright's {target.kind} does not have"
            self._raise(AttributeError, line, lacks + advice(nearest(python_spelling(name), members(target.kind))))
        return member

    def _check_arguments(self, number: int | None, name: str, positional: int, keywords: list[str]) -> None:
        """Skyvern's wrapper checks the arguments of some methods at the call, and those of others at the await."""
        if fault := signature_fault(self._member(self._handle(number), name, 0), positional, keywords):
            self._stop(f"its code {fault}, and does not await it there")

    def _call(self, number: int | None, name: str, line: int, arguments: str) -> Any:
        if number is not None and isinstance(login := self._objects[number], Login):
            if name not in USUAL_FIELDS:
                self.assumed = f"the credential {quote(login.key)} has the field {quote(name)}"
            return map_leaves(login.field(name), self._sendable)
        target = self._handle(number)
        member = self._member(target, name, line)
        if MARKER_PREFIX in arguments:
            self._on_unknown(arguments)
        if SENTINEL[::-1] in arguments:
            self._on_error_read(arguments)
        args, kwargs = json.loads(arguments, object_hook=self._received)
        if fault := signature_fault(member, len(args), list(kwargs)):
            self._raise(TypeError, line, fault)
        if fault := text_fault(member, args, kwargs):
            self._raise(Exception, line, fault)
        if name == "sleep":
            given = dict(zip(member.parameters, args, strict=False)) | kwargs
            if not isinstance(given["delay"], (int, float)) or "result" in given:
                self._stop("its code gives sleep something other than a number")
            args, kwargs = [given["delay"]], {}
        return map_leaves(
            self._ask(PageCall(target, name, tuple(args), kwargs, self._line(line)), line), self._sendable
        )

    def _ask(self, call: PageCall, line: int) -> Any:
        self._calls += 1
        if self._calls > MAX_CALLS:
            self._stop(f"its code was stopped at the limit of {MAX_CALLS:,} uses of the browser for one code block")
        pause = next(iter((*call.args, *call.kwargs.values())), 0)
        if call.name in ("sleep", "wait_for_timeout") and isinstance(pause, (int, float)):
            self._paused += max(min(pause, 1e9), 0) / (1 if call.name == "sleep" else 1000)
        if self._paused > MAX_PAUSE_SECONDS:
            self._stop(f"its code pauses for more than {MAX_PAUSE_SECONDS} seconds, and Skyvern ends it after 300")
        if time.monotonic() > self._code.deadline:
            self._stop("its code was stopped at the simulation's limit on time")
        if self.doubt is not None:
            self._stop("")
        try:
            result = self._driver.call(call)
        except PageError as error:
            self._raise(Exception, line, f"fails: {error}")  # Playwright's TimeoutError is not Python's.
        except PageStop as stop:
            self._stop(str(stop) or "the pages cannot show what its code does")
        self.has_downloaded |= call.name in ("click_and_claim_download", "expect_download")
        self._is_all_wrapped &= call.name not in ("page", "context") and not (
            call.target and call.target.kind == "Frame"
        )
        return result

    def _handle(self, number: int | None) -> Handle | None:
        found = None if number is None else self._objects[number]
        return found if isinstance(found, Handle) else None

    def _received(self, data: dict[str, Any]) -> Any:
        match data.get(SENTINEL):
            case int(number):
                return self._objects[number]
            case [str(pattern), int(flags)]:
                try:
                    return re.compile(pattern, flags)
                except (re.error, ValueError, OverflowError, RecursionError):
                    self._stop("its code gives the browser a pattern that Python may refuse")
            case str(kind):
                self._stop(f"its code gives the browser a {kind}, which the simulation cannot pass on")
        return data

    def _sendable(self, leaf: Any) -> Any:
        """Turn an object into its kind, its number, and what Skyvern writes for it in an output, if that is known."""
        if isinstance(leaf, tuple):
            return map_leaves(list(leaf), self._sendable)
        if isinstance(leaf, Handle):
            if leaf not in self._numbers:
                self._numbers[leaf] = len(self._objects)
                self._objects.append(leaf)
            return "handle", self._numbers[leaf], (self._is_all_wrapped and wrapper_name(leaf)) or SENTINEL
        if isinstance(leaf, Unknown):
            if not _is_secret(leaf):
                self._stop(leaf.reason)
            self._objects.append(leaf)
            in_output = STARS if leaf.source.rpartition(".")[2] in USUAL_FIELDS else SENTINEL
            return "login" if isinstance(leaf, Login) else "text", len(self._objects) - 1, in_output
        return leaf

    def _secret_input(self, marker: str) -> Any:
        value = self.markers.split(marker)[1][0]
        return self._sendable(value) if _is_secret(value) else None

    def _cannot_await(self, what: int | str, line: int) -> NoReturn:
        kind = handle.kind if isinstance(what, int) and (handle := self._handle(what)) else what
        self._raise(TypeError, line, f"awaits a value of type {kind}, which cannot be awaited; remove the await")

    def _on_error_read(self, message: str) -> None:
        if error := _ERROR.search(message):
            self._stop(
                f"its code reads an error that Playwright words in its own way, after {self._errors[int(error[1])]}"
            )

    def _on_raised(self, line: int) -> None:
        self._raised_at = self._line(line)

    def _line(self, rendered: int) -> int:
        return self._lines.get(rendered, rendered)

    def _raise(self, kind: type[Exception], line: int, words: str) -> NoReturn:
        """Raise an error in the code, which it may catch."""
        self._errors.append(escaped(f"line {self._line(line)} of its code {words}"))
        raise kind(f"error{SENTINEL[::-1]}{len(self._errors) - 1}x")

    def _stop(self, reason: str) -> NoReturn:
        """End the code as undecided. A bare `except` can catch this, but the driver is never called again."""
        self._unsure(reason)
        raise KeyboardInterrupt


def _is_secret(value: Any) -> bool:
    """Whether a value is a secret that can be told from others."""
    return isinstance(value, Unknown) and value.is_secret and bool(value.source)


def _written_lines(rendered: str, written: str) -> dict[int, int]:
    """Map each line of rendered code to the written line that it came from. Templates may add and drop lines."""
    if "{" not in written:
        return {}
    new, old = ([line.partition("#")[0].strip() for line in text.splitlines()] for text in (rendered, written))
    if "{%" not in written and len(new) == len(old):
        return {}
    lines = {}
    for tag, start, end, old_start, old_end in difflib.SequenceMatcher(None, new, old, autojunk=False).get_opcodes():
        for index in range(start, end):
            if tag == "equal":
                lines[index + 1] = old_start + index - start + 1
            else:
                choices = old[old_start:old_end] or old
                line = difflib.get_close_matches(new[index][:200], choices, 1, 0)[0]
                lines[index + 1] = old.index(line, old_start if old_end > old_start else 0) + 1
    return lines
