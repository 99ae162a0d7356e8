"""Does the Playwright calls of simulated code on a run's recorded pages, and notes where they leave the run.

Only what `Query`, `Actor` and `Reader` have a method for is done, with only the arguments that they take. Any other
call ends the replay as unknown, so code never reaches a file, the network or the browser's settings this way.
"""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from workflow_copilot.browser.chain import Chain, Source
from workflow_copilot.browser.playback.acting import Actor
from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.events import Expectation
from workflow_copilot.browser.playback.failure_page import ONLY_SELECTORS, try_selector
from workflow_copilot.browser.playback.finder import Finder, Target
from workflow_copilot.browser.playback.findings import Assumption, Changed, Finding, SelectorMatch, Unsure
from workflow_copilot.browser.playback.queries import BUILDERS, Query
from workflow_copilot.browser.playback.reading import ElementHandle, Reader
from workflow_copilot.browser.playback.scripts import only_clicks_its_argument, only_clicks_selector
from workflow_copilot.browser.playback.secrets import PageSecrets
from workflow_copilot.browser.playback.sightings import Sighting, as_markup
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.workflow.model.code.page.api import members
from workflow_copilot.workflow.simulation.page_driver import PAGE, Handle, PageCall, PageDriver, PageError, PageStop
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.wording import quote

_ACTIONS = frozenset(name for name in vars(Actor) if not name.startswith("_"))
_READS = frozenset(name for name in vars(Reader) if not name.startswith("_"))
_EXPECTATIONS = frozenset({"expect_download", "expect_navigation"})
_SETTINGS = frozenset({"set_default_timeout", "set_default_navigation_timeout"})
_METHODS = BUILDERS | _ACTIONS | _READS | _EXPECTATIONS | _SETTINGS
_KINDS = ("Page", "Locator", "ElementHandle", "Keyboard")
_RESPONSE = Handle("Response", PAGE.number)  # Code may hold one, but nothing of it was recorded.

_TAKE_SECRETS = frozenset({"fill", "type", "press_sequentially", "insert_text", "select_option"})
_HARMLESS = frozenset({"delay", "force", "no_wait_after", "polling"})
"""Arguments that change nothing about a call that succeeds, unless its replay takes them."""
_NEWER_THAN_1_46 = frozenset({"visible", "description"})
_SHORTEST_TIMEOUT = 100


class Playback(PageDriver):
    """One simulation's way along a chain. It starts no browser until a call needs one, which may raise NoBrowser."""

    def __init__(self, chain: Chain, secrets: Mapping[str, str | Unknown], run_failed: bool = False) -> None:
        self.finding: Finding | None = None
        """The first one. It is kept here, since code can catch any exception."""
        self.assumptions: list[str] = []
        """Clauses that follow "it is assumed that"."""
        self.selector_matches: list[SelectorMatch] = []
        """What each selector found, if the chain is only the page on which a run failed."""
        self._chain, self._run_failed, self._secrets = chain, run_failed, PageSecrets(secrets, chain.pages)
        self._cursor = Cursor(chain, self._secrets, self._assume)
        self._finder = Finder(self._cursor)
        self._actor, self._reader = Actor(self._cursor, self._finder), Reader(self._cursor, self._finder)
        self._objects: list[Any] = [Query()]
        self._departure: Sighting | None = None  # That of the call at which the code left the run.

    @property
    def next_page(self) -> int:
        """The index of the page at the cursor. It is the number of pages once all were passed over."""
        return self._cursor.position

    @property
    def url(self) -> str:
        """The address of the page at the cursor, with no secret in it."""
        pages, visit = self._chain.pages, self._cursor.visit
        index = visit.first if visit else min(self.next_page, len(pages) - 1)
        return TOKEN.sub("***", pages[index].url) if pages else ""

    @property
    def used_blocks(self) -> set[tuple[str, int]]:
        """The executions of blocks, as label and count, whose pages the cursor has come to or passed."""
        return {(page.block, page.execution) for page in self._chain.pages[: self._cursor.reached]}

    @property
    def sighting(self) -> Sighting | None:
        """What the latest call found, unless Playwright would have refused it."""
        return self._finder.sighting

    def call(self, call: PageCall) -> Any:
        self._finder.sighting = None
        if self.finding is None:
            with self._judging(call.line):
                return self._dispatch(call)
            self._departure = self.sighting
        assert self.finding
        raise PageStop(self.finding.sentence)

    def describe(self, sighting: Sighting) -> str:
        return as_markup(sighting.element, self._secrets)

    def address_of(self, sighting: Sighting) -> str:
        """Return the address of an element's page without its query, where a form puts what was typed."""
        return TOKEN.sub("***", self._chain.pages[sighting.visit.first].url.partition("?")[0])

    def used_instead(self, sighting: Sighting, method: str) -> str:
        """Describe the element that the run used in place of this one, on the page where the code left the run."""
        if self.finding is None or sighting.visit is not self._cursor.visit:
            return ""
        other = sighting.control_of_the_run(is_key=method == "press") if sighting is self._departure else None
        other = other or sighting.field_of_the_run()
        return as_markup(other, self._secrets) if other else ""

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
        except PageError:
            self._finder.sighting = None
            raise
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
        if isinstance(held, Expectation):
            return self._use_expectation(kind, call, held)
        if (kind, name) == ("Page", "keyboard"):
            return Handle("Keyboard", PAGE.number)
        if kind not in _KINDS or name not in _METHODS or name not in members(kind):
            raise _not_replayed(kind, name)
        arguments = self._bind(kind, call)
        if name in BUILDERS:
            args, kwargs = [*arguments.values()][: len(call.args)], {key: arguments[key] for key in call.kwargs}
            return self._hold(held.then(name, *args, **kwargs))
        if name != "wait_for_timeout" and 0 < (arguments.pop("timeout", None) or 0) < _SHORTEST_TIMEOUT:
            raise Unsure("the code allows so little time that a live page may not make it")
        if name in _SETTINGS:
            return None
        if name in _EXPECTATIONS:
            expectation = Expectation(self._cursor, self._reader, name.removeprefix("expect_"), arguments)
            return self._hold(expectation, "EventContextManager")
        target = None if kind in ("Page", "Keyboard") else Target(held)
        if "selector" in arguments:
            target = Target(held.then("locator", arguments.pop("selector")), bool(arguments.pop("strict", False)))
        if self._chain.source == Source.FAILURE:
            return self._try_on_failure_page(name, target, call.line)
        if name == "evaluate" and (clicked := self._clicked_by_script(arguments["expression"], target)):
            return self._actor.click_by_script(clicked)
        result = self._perform(name, target, arguments)
        return _RESPONSE if name in ("goto", "reload", "go_back") else self._hold(result)

    def _clicked_by_script(self, source: str, target: Target | None) -> Target | None:
        """Return the element that a script clicks, if that is all that the script does."""
        if target:
            return target if only_clicks_its_argument(source) else None
        # Only the page can say whether it takes the selector, since Playwright's CSS has more.
        if (found := only_clicks_selector(source)) and self._reader.evaluate(None, f"{found[0]} !== null"):
            return Target(Query().then("locator", f"css={found[1]}"), False)
        return None

    def _bind(self, kind: str, call: PageCall) -> dict[str, Any]:
        """Return a call's arguments by name, with locators in place of their handles. The sandbox has counted them."""
        parameters = members(kind)[call.name].parameters
        given = dict(zip(parameters, call.args, strict=False)) | call.kwargs
        for name, value in given.items():
            if call.name in BUILDERS and name in _NEWER_THAN_1_46:
                raise Unsure(f"{call.name} does not take {quote(name)} in Playwright 1.46, which Skyvern may have")
            if isinstance(value, Handle) and value.kind == "Locator" and name in ("has", "has_not", "locator"):
                given[name] = self._objects[value.number]
            elif call.name == "select_option" and isinstance(value, list | tuple) and _fits(value):
                continue  # Several options, for a list that takes more than one.
            elif not (_fits(value, parameters[name]) or (isinstance(value, Unknown) and call.name in _TAKE_SECRETS)):
                raise Unsure(f"the code gives {call.name} a value for {quote(name)} that is not replayed")
        return given

    def _perform(self, name: str, target: Target | None, arguments: dict[str, Any]) -> Any:
        method: Callable[..., Any] = getattr(self._actor if name in _ACTIONS else self._reader, name)
        takes = inspect.signature(method).parameters
        given = {key: value for key, value in arguments.items() if key in takes and value is not None}
        for key, value in arguments.items():
            if key not in takes and key not in _HARMLESS and value is not None and (key, value) != ("button", "left"):
                raise Unsure(f"{name} is not replayed with {quote(key)}")
        try:
            return method(target, **given) if "target" in takes else method(**given)
        except PageError:
            if arguments.get("force") and target and len(self._finder.look(target.query).numbers) == 1:
                raise Unsure(f"the code forces {name} on an element that is not ready for it") from None
            raise

    def _hold(self, value: Any, kind: str = "Locator") -> Any:
        """Return a result as code gets it, with handles for the driver's objects."""
        if isinstance(value, list):
            return [self._hold(item) for item in value]
        if isinstance(value, ElementHandle):
            return self._hold(value.query, "ElementHandle")
        if isinstance(value, Query | Expectation):
            self._objects.append(value)
            return Handle(kind, len(self._objects) - 1)
        return value

    def _try_on_failure_page(self, name: str, target: Target | None, line: int) -> None:
        """Actions and waits are skipped, since they may belong to earlier pages. A read ends the replay."""
        if target:
            with suppress(Unsure):
                self.selector_matches.append(try_selector(self._cursor, self._finder, target, name, line))
                if self.selector_matches[-1].raises:
                    self._finder.sighting = None
        if name in _READS and not name.startswith("wait_for"):
            raise Unsure(ONLY_SELECTORS)

    def _call_helper(self, call: PageCall) -> Any:
        given = [*call.args, *call.kwargs.values()]
        if call.name == "sleep" and isinstance(given[0], int | float):
            return self._reader.wait_for_timeout(given[0] * 1000)
        selector = next((value.strip() for value in given if isinstance(value, str)), "")
        if call.name != "click_and_claim_download" or not selector:
            raise Unsure(f"the code uses {quote(call.name)}, which is not replayed")
        target = Target(Query().then("locator", selector))
        if self._chain.source == Source.FAILURE:
            self._try_on_failure_page("click", target, call.line)
            raise Unsure(ONLY_SELECTORS)
        download = Expectation(self._cursor, self._reader, "download", {})
        self._actor.click(target)
        download.wait()
        return download.claimed_filename

    def _use_expectation(self, kind: str, call: PageCall, held: Expectation) -> Any:
        match call.name:
            case "__aenter__":
                return self._hold(held, "EventInfo")
            case "__aexit__" if call.args == (True,) or self._chain.source == Source.FAILURE:
                return None  # Playwright gives the wait up if the body raised.
            case "__aexit__":
                return held.wait()
            case "value" if self._chain.source != Source.FAILURE:
                held.wait()
                return self._hold(held, "Download") if held.event == "download" else _RESPONSE
            case "suggested_filename":
                return held.suggested_filename
            case "failure":
                return None
        raise _not_replayed(kind, call.name)


def _not_replayed(kind: str, name: str) -> Unsure:
    return Unsure(f"the code uses {quote(f'{kind}.{name}')}, which is not replayed")


def _fits(value: Any, takes: str | Sequence[str] = "") -> bool:
    """Whether a value is data, and of the kind that the table of Playwright's methods gives for its parameter."""
    if value is None:
        return True
    if not isinstance(takes, str):
        return isinstance(value, str) and value in takes
    if takes:
        return isinstance(value, int | float if takes == "number" else str | re.Pattern)
    if isinstance(value, dict | list | tuple):
        return all(map(_fits, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | re.Pattern)
