"""Does the Playwright calls of simulated code on a run's recorded pages, and notes where they leave the run.

Only what `Query`, `Actor` and `Reader` have a method for is done, with only the arguments that they take. Any other
call ends the replay as unknown, so code never reaches a file, the network or the browser's settings this way.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from workflow_copilot.browser import addresses
from workflow_copilot.browser.acting import Actor
from workflow_copilot.browser.chain import Chain, Source
from workflow_copilot.browser.cursor import Cursor
from workflow_copilot.browser.failure_page import ONLY_SELECTORS, sight
from workflow_copilot.browser.finder import Finder, Target
from workflow_copilot.browser.findings import Assumption, Changed, Finding, Sighting, Unsure
from workflow_copilot.browser.masks import Masks
from workflow_copilot.browser.queries import BUILDERS, Query
from workflow_copilot.browser.reading import ElementHandle, Reader
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.workflow.model.code.page.api import members
from workflow_copilot.workflow.simulation.page_driver import PAGE, Handle, PageCall, PageDriver, PageError, PageStop
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.wording import quote

__all__ = ["Finding", "Playback", "Sighting"]

_ACTIONS = frozenset(name for name in vars(Actor) if not name.startswith("_"))
_READS = frozenset(name for name in vars(Reader) if not name.startswith("_"))
_TAKE_SECRETS = frozenset({"fill", "type", "press_sequentially", "insert_text", "select_option"})
_NEWER_THAN_1_46 = frozenset({"visible", "description"})
_SHORTEST_TIMEOUT = 100
_PLAIN_FILE_NAME = re.compile(r"[^\s./\\%][^/\\%\x00-\x1f]*\.\w+")


@dataclass
class _Expectation:
    """An `async with page.expect_...()`. Once that has ended, it also stands for the event and its download."""

    event: str
    arguments: dict[str, Any]
    commits: int = 0
    navigations: int = 0
    file_name: str | None = None


class Playback(PageDriver):
    """One simulation's way along a chain. It starts no browser until a call needs one, which may raise NoBrowser."""

    def __init__(self, chain: Chain, secrets: Mapping[str, str | Unknown], run_failed: bool = False) -> None:
        self.finding: Finding | None = None
        """The first one. It is kept here, since code can catch any exception."""
        self.assumptions: list[str] = []
        """Clauses that follow "it is assumed that"."""
        self.sightings: list[Sighting] = []
        """What each selector found, if the chain is only the page on which a run failed."""
        self._chain, self._run_failed, self._masks = chain, run_failed, Masks(secrets)
        self._cursor = Cursor(chain, self._masks, self._assume)
        self._finder = Finder(self._cursor)
        self._actor, self._reader = Actor(self._cursor, self._finder), Reader(self._cursor, self._finder)
        self._objects: list[Any] = [Query()]

    @property
    def next_page(self) -> int:
        """The index of the page at the cursor. It is the number of pages once all were passed over."""
        return self._cursor.position

    @property
    def url(self) -> str:
        """The address of the page at the cursor, with no secret in it."""
        pages = self._chain.pages
        return self._masks.hide(pages[min(self.next_page, len(pages) - 1)].url) if pages else ""

    @property
    def used_blocks(self) -> set[tuple[str, int]]:
        """The executions of blocks, as label and count, whose pages the cursor has come to or passed."""
        return {(page.block, page.execution) for page in self._chain.pages[: self._cursor.reached]}

    def call(self, call: PageCall) -> Any:
        if self.finding is None:
            with self._judging(call.line):
                return self._dispatch(call)
        assert self.finding
        raise PageStop(self.finding.sentence)

    def pass_over(self, block: str, execution: int) -> None:
        """Move past a block, known by its label in the run, that does what it did there."""
        if self.finding is None and self._chain.source != Source.FAILURE:
            with self._judging():
                self._cursor.pass_over(block, execution)

    def finish(self) -> None:
        """Note what the run did that has not been done."""
        if self.finding is None:
            with self._judging():
                if self._chain.source == Source.FAILURE:
                    raise Unsure(ONLY_SELECTORS)
                self._cursor.check_done(len(self._chain.pages))

    @contextmanager
    def _judging(self, line: int = 0) -> Iterator[None]:
        try:
            yield
        except Unsure as why:
            self.finding = Finding("unknown", line, self.url, str(why))
        except Changed as change:
            if self._is_where_the_run_failed():
                self.finding = Finding(
                    "unknown", line, self.url, f"{change}; but the run failed here, so that may be the fix"
                )
            else:
                self.finding = Finding("changed", line, self.url, str(change))

    def _is_where_the_run_failed(self) -> bool:
        last = self._chain.pages[-1:]
        return self._run_failed and all((page.block, page.execution) in self.used_blocks for page in last)

    def _assume(self, assumption: Assumption) -> None:
        if assumption not in self.assumptions:
            self.assumptions.append(assumption.value)

    def _dispatch(self, call: PageCall) -> Any:
        if call.target is None:
            return self._call_helper(call)
        kind, name, held = call.target.kind, call.name, self._objects[call.target.number]
        if isinstance(held, _Expectation):
            is_cancelled = (name, call.args) == ("__aexit__", (True,))  # The body raised.
            return None if is_cancelled else self._use_expectation(kind, name, held)
        if (kind, name) == ("Page", "keyboard"):
            return Handle("Keyboard", PAGE.number)
        is_listed = name in BUILDERS | _ACTIONS | _READS or name.startswith("set_default_")
        if (
            name not in members(kind)
            or kind == "Response"
            or not (is_listed or name in ("expect_download", "expect_navigation"))
        ):
            raise Unsure(f"the code uses {kind}.{quote(name)[1:-1]}, which is not replayed")
        arguments = self._bind(kind, call)
        if name in BUILDERS:
            if newer := _NEWER_THAN_1_46.intersection(arguments):
                raise Unsure(
                    f"{name} takes {quote(min(newer))} only in newer versions of Playwright than Skyvern may have"
                )
            args = tuple(arguments.values())[: len(call.args)]
            return self._hold(held.then(name, *args, **{key: arguments[key] for key in call.kwargs}))
        if name != "wait_for_timeout" and 0 < (arguments.pop("timeout", None) or 0) < _SHORTEST_TIMEOUT:
            raise Unsure("the code allows so little time that a live page may not make it")
        if name.startswith("set_default_"):
            return None
        if name.startswith("expect_"):
            return self._hold(_Expectation(name.removeprefix("expect_"), arguments), "EventContextManager")
        target = None if kind in ("Page", "Keyboard") else Target(held)
        if "selector" in arguments:
            target = Target(held.then("locator", arguments.pop("selector")), bool(arguments.pop("strict", False)))
        if self._chain.source == Source.FAILURE:
            return self._try_on_failure_page(name, target, call.line)
        result = self._perform(name, target, arguments)
        return Handle("Response", PAGE.number) if name in ("goto", "reload", "go_back") else self._hold(result)

    def _bind(self, kind: str, call: PageCall) -> dict[str, Any]:
        """Return a call's arguments by name, with locators in place of their handles."""
        member = members(kind)[call.name]
        given = dict(zip(member.parameters, call.args, strict=False)) | call.kwargs
        is_complete = len(given) == len(call.args) + len(call.kwargs) and all(name in given for name in member.required)
        if len(call.args) > member.positional or not is_complete or not given.keys() <= member.parameters.keys():
            raise Unsure(f"Playwright's {call.name} does not take these arguments")
        for name, value in given.items():
            takes = member.parameters[name]
            if isinstance(value, Handle) and value.kind == "Locator" and name in ("has", "has_not", "locator"):
                given[name] = self._objects[value.number]
            elif isinstance(value, Unknown) and call.name in _TAKE_SECRETS and name in ("value", "text", "label"):
                continue
            elif not _is_data(value) or (value is not None and not _fits(value, takes)):
                raise Unsure(f"the code gives {call.name} a value for {quote(name)} that is not replayed")
        return given

    def _perform(self, name: str, target: Target | None, arguments: dict[str, Any]) -> Any:
        method: Callable[..., Any] = getattr(self._actor if name in _ACTIONS else self._reader, name)
        takes = inspect.signature(method).parameters
        # Neither the pace of typing, nor saying what the default is, changes what a call does.
        given = {key: value for key, value in arguments.items() if key in takes and value is not None}
        if others := [
            key
            for key, value in arguments.items()
            if key not in takes and key != "delay" and value not in (None, False, "left")
        ]:
            raise Unsure(f"{name} is not replayed with {quote(others[0])}")
        if missing := [key for key, one in takes.items() if one.default is one.empty and key not in (*given, "target")]:
            raise Unsure(f"the code gives {name} no {quote(missing[0])}")
        return method(target, **given) if "target" in takes else method(**given)

    def _hold(self, value: Any, kind: str = "Locator") -> Any:
        """Return a result as code gets it, with handles for the driver's objects."""
        if isinstance(value, list):
            return [self._hold(item) for item in value]
        if isinstance(value, ElementHandle):
            return self._hold(value.query, "ElementHandle")
        if isinstance(value, Query | _Expectation):
            self._objects.append(value)
            return Handle(kind, len(self._objects) - 1)
        return value

    def _try_on_failure_page(self, name: str, target: Target | None, line: int) -> None:
        """Actions and waits are skipped, since they may belong to earlier pages. A read ends the replay."""
        if target:
            with suppress(Unsure):
                self.sightings.append(sight(self._cursor, self._finder, target.query, line))
        if name in _READS and not name.startswith("wait_for"):
            raise Unsure(ONLY_SELECTORS)

    def _call_helper(self, call: PageCall) -> Any:
        given = [*call.args, *call.kwargs.values()]
        if call.name == "sleep" and len(given) == 1 and isinstance(given[0], int | float):
            return self._reader.wait_for_timeout(given[0] * 1000)
        selectors = [value for value in given if isinstance(value, str)]
        if call.name != "click_and_claim_download" or len(given) != 2 or PAGE not in given or not selectors:
            raise Unsure(f"the code uses {quote(call.name)}, which is not replayed")
        expectation, target = _Expectation("download", {}), Target(Query().then("locator", selectors[0].strip()))
        if self._chain.source == Source.FAILURE:
            return self._try_on_failure_page("inner_text", target, call.line)
        self._use_expectation("EventContextManager", "__aenter__", expectation)
        self._actor.click(target)
        self._use_expectation("EventContextManager", "__aexit__", expectation)
        if not _PLAIN_FILE_NAME.fullmatch(name := self._use_expectation("Download", "suggested_filename", expectation)):
            raise Unsure("Skyvern would give the downloaded file another name")
        return name

    def _use_expectation(self, kind: str, name: str, held: _Expectation) -> Any:
        cursor = self._cursor
        match kind, name:
            case "EventContextManager", "__aenter__":
                held.commits, held.navigations = len(cursor.commits), cursor.navigations
                return self._hold(held, "EventInfo")
            case "EventContextManager", "__aexit__":
                if self._chain.source != Source.FAILURE:
                    self._await_event(held)
                return None
            case "EventInfo", "value" if held.event == "navigation":
                return Handle("Response", PAGE.number)
            case "EventInfo", "value" if held.file_name:
                return self._hold(held, "Download")
            case "Download", "suggested_filename" if not TOKEN.search(held.file_name or ""):
                return held.file_name
            case "Download", "failure":
                return None
        raise Unsure(f"the code uses {kind}.{quote(name)[1:-1]}, which is not replayed")

    def _await_event(self, held: _Expectation) -> None:
        cursor = self._cursor
        made = cursor.commits[held.commits :]
        if held.event == "download":
            held.file_name = next((step.action.download for step in made if step.action.download), None)
        if held.file_name and held.arguments.get("predicate") is None:
            return
        if held.event == "navigation" and cursor.navigations > held.navigations:
            timing, state = cursor.timing, held.arguments.get("wait_until") or "load"
            if timing.is_navigating:
                timing.arrive()
                timing.is_loaded = False
            if (url := held.arguments.get("url")) is not None:
                self._reader.wait_for_url(url, state)
            timing.reach(state)
            return
        scene = cursor.scene
        if made or scene is None or scene.snapshot.has_scripts:
            raise Unsure(f"the code waits for a {held.event}, and the run's record shows none here")
        address = self._masks.quote(addresses.from_path(scene.page.url))
        raise PageError(f"Timeout: the code waits for a {held.event} on {address}, but does nothing that starts one")


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | re.Pattern)


def _fits(value: Any, takes: Any) -> bool:
    """Whether a value is what the table of Playwright's methods says that a parameter takes."""
    if takes == "number":
        return isinstance(value, int | float)
    if takes == "text":
        return isinstance(value, str | re.Pattern)
    return isinstance(takes, str) or value in takes
