"""Replays Playwright's reads and waits. Nothing really waits. Each public method is named as Playwright's is."""

import json
import re
from dataclasses import dataclass
from typing import Any

from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.finder import Finder, Target
from workflow_copilot.browser.playback.findings import Assumption, Unsure
from workflow_copilot.browser.playback.queries import Query
from workflow_copilot.browser.playback.scripts import check_script
from workflow_copilot.browser.playback.timing import SHORTEST_PAUSE_SECONDS
from workflow_copilot.browser.playback.view import Element, Found
from workflow_copilot.browser.playback.visits import Visit
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.workflow.simulation.page_driver import PageError
from workflow_copilot.workflow.wording import quote

_HAS_NO_CASE_OR_SPACE = re.compile(r'"[\d.,:/$%+-]+"')


@dataclass(frozen=True)
class ElementHandle:
    """One element of one visit."""

    query: Query


class Reader:
    """Answers the code's reads and waits at the cursor. Code may call every public method."""

    def __init__(self, cursor: Cursor, finder: Finder) -> None:
        self._cursor, self._finder, self._secrets = cursor, finder, cursor.secrets

    def _given(self, value: Any, is_rendered: bool = False, is_own: bool = False) -> Any:
        """Check a result before the code gets it. `is_rendered` says that styles shape it, as they do `inner_text`."""
        cursor, visit, text = self._cursor, self._cursor.current(), json.dumps(value)
        if TOKEN.search(text):
            raise Unsure("the code reads a secret or a hidden input's value, for which the pages have only a token")
        if is_rendered and not visit.snapshot.has_styles and not _HAS_NO_CASE_OR_SPACE.fullmatch(text):
            cursor.assume(Assumption.TEXT_STYLES)
        if not is_own and visit.edits and visit.snapshot.has_scripts:
            cursor.assume(Assumption.NO_REACTION)
        if not is_own and visit.snapshot.is_drawn_by_scripts and not cursor.timing.is_at_rest:
            cursor.assume(Assumption.DRAWN_WHOLE)
        return value

    # Reads that wait for their element.

    def _read(self, target: Target, name: str, argument: str = "") -> Any:
        return self._finder.wait_for(target, "attached", name, argument).results[0]

    def inner_text(self, target: Target) -> Any:
        if (text := self._read(target, "inner_text")) is None:
            raise PageError(
                f"{self._finder.show(target.query)} finds an element that is not HTML, and has no inner text"
            )
        return self._given(text, is_rendered=True)

    def text_content(self, target: Target) -> Any:
        return self._given(self._read(target, "text_content"))

    def inner_html(self, target: Target) -> Any:
        return self._given(self._read(target, "inner_html"))

    def get_attribute(self, target: Target, name: str) -> Any:
        return self._given(self._read(target, "get_attribute", name))

    def input_value(self, target: Target) -> Any:
        return self._state(target, "input_value", "an <input>, a <textarea> or a <select>")

    def is_checked(self, target: Target) -> Any:
        return self._state(target, "is_checked", "a check box or a radio button")

    def _state(self, target: Target, name: str, expected: str) -> Any:
        found, visit = self._finder.wait_for(target, "attached", name), self._cursor.current()
        key, label = found.elements[0].click.key, self._secrets.name(found.elements[0].label)
        if found.results[0] is None:
            raise PageError(f"on {self._finder.address(visit)}, {label} is not {expected}")
        if key in visit.unsure and visit.edits.get(key) != "set":
            raise Unsure(f"a script may have given {label} its value, which a snapshot does not show")
        return self._given(found.results[0], is_own=key in visit.edits)

    def is_enabled(self, target: Target) -> Any:
        found, visit = self._finder.wait_for(target, "attached", "is_enabled"), self._cursor.current()
        if visit.edits and visit.snapshot.has_scripts and not found.results[0]:
            raise Unsure(
                f"a script may have enabled {self._secrets.name(found.elements[0].label)} as the form was filled in"
            )
        return self._given(found.results[0])

    def is_disabled(self, target: Target) -> bool:
        return not self.is_enabled(target)

    # Reads that do not wait.

    def _all(self, target: Target, read: str = "") -> Found:
        return self._finder.at_once(Target(target.query, is_strict=False), read, every=True)

    def count(self, target: Target) -> Any:
        return self._given(len(self._all(target).numbers))

    def all(self, target: Target) -> list[Query]:
        return [target.query.then("nth", index) for index in range(self.count(target))]

    def all_inner_texts(self, target: Target) -> Any:
        return self._given(self._all(target, "inner_text").results, is_rendered=True)

    def all_text_contents(self, target: Target) -> Any:
        return self._given(self._all(target, "text_content").results)

    def is_visible(self, target: Target) -> Any:
        found = self._finder.at_once(target)
        return self._given(bool(found.elements) and self._shows(target, found.elements[0]))

    def is_hidden(self, target: Target) -> bool:
        return not self.is_visible(target)

    def _shows(self, target: Target, element: Element) -> bool:
        visit = self._cursor.current()
        if element.is_visible is None:
            shown = self._finder.show(target.query)
            raise Unsure(f"only the page's styles, which were not recorded, could show whether {shown} is visible")
        if not visit.snapshot.has_styles and not (element.is_visible and visit.page.visible):
            self._cursor.assume(Assumption.HIDING_STYLES)
        return element.is_visible

    def _handle(self, number: int) -> ElementHandle:
        return ElementHandle(Query.of_element(number, self._cursor.epoch))

    def query_selector(self, target: Target) -> ElementHandle | None:
        return next(map(self._handle, self._finder.at_once(target).numbers), None)

    def query_selector_all(self, target: Target) -> list[ElementHandle]:
        return [self._handle(number) for number in self._all(target).numbers]

    element_handles = query_selector_all

    def element_handle(self, target: Target) -> ElementHandle:
        return self._handle(self._finder.wait_for(target, "attached", "text_content").numbers[0])

    def title(self) -> Any:
        self._finder.check_whole_page("title")
        return self._given(self._cursor.view.ask("title"))

    def content(self) -> Any:
        self._finder.check_whole_page("content")
        return self._given(self._cursor.view.ask("content"))

    def url(self) -> Any:
        visit, timing = self._cursor.current(), self._cursor.timing
        url = self._address(visit)
        had_another = any(old.page.url != url and not old.page.url_is_guess for old in timing.earlier)
        if not timing.has_new_address and (had_another or (timing.is_changing and not timing.earlier)):
            raise Unsure("the code reads the page's address without waiting for it to change")
        return self._given(url, is_own=True)

    def _address(self, visit: Visit) -> str:
        if self._cursor.pages[visit.last].url_is_guess:
            raise Unsure("Skyvern did not record this page's address")
        return visit.page.url

    # Scripts.

    def evaluate(self, target: Target | None, expression: str, arg: Any = None) -> Any:
        if target:
            self._finder.wait_for(target, "attached", "text_content")
        if not target or "document" in expression or self._cursor.timing.earlier:
            self._finder.check_whole_page("evaluate")
        return self._run_script(expression, target.query if target else None, False, arg)

    def evaluate_all(self, target: Target, expression: str, arg: Any = None) -> Any:
        self._all(target, "text_content")
        return self._run_script(expression, target.query, True, arg)

    eval_on_selector_all = evaluate_all

    def eval_on_selector(self, target: Target, expression: str, arg: Any = None) -> Any:
        self._finder.at_once(target, "text_content")
        return self.evaluate(target, expression, arg)

    def wait_for_function(self, expression: str, arg: Any = None) -> None:
        visit, timing = self._cursor.current(), self._cursor.timing
        if visit.outdated or not self._run_script(expression, None, False, arg):
            raise Unsure(visit.outdated or "the code waits for a script to come true, which it is not on the snapshot")
        held = self._finder.on_earlier_pages(lambda: self._cursor.view.run_script(expression, None, False, arg))
        if any(old.failed for old in held):
            raise Unsure("the script that the code waits for fails on the page before")
        timing.skip([*(bool(old.result) for old in held), True].index(True))

    def _run_script(self, source: str, query: Query | None, every: bool, argument: Any) -> Any:
        visit, own_keys = self._cursor.current(), check_script(source, argument)
        if visit.unsure and any(word in source for word in (".value", ".checked", ".selected")):
            raise Unsure("the script reads fields, whose values the page's own scripts may have set")
        ran = self._cursor.view.run_script(source, query, every, argument, own_keys)
        if ran.strayed:
            raise Unsure(f"the script uses {quote(ran.strayed)}, for which it needs a live page")
        if ran.changed:
            raise Unsure("the script changes the page")
        if ran.failed:
            raise Unsure("the script fails on the snapshot, or gives no plain data")
        if visit.snapshot.may_have_shadow_roots:
            self._cursor.assume(Assumption.NO_SHADOW)
        return self._given(ran.result, is_rendered="innerText" in source)

    # Waits.

    def wait_for(self, target: Target, state: str = "visible") -> None:
        self.wait_for_selector(target, state)

    def wait_for_selector(self, target: Target, state: str = "visible") -> ElementHandle | None:
        if state == "attached" or state == "visible":
            found = self._finder.wait_for(target, "attached" if state == "attached" else "visible")
            # Until the page has changed, the element may be one of the page before.
            epoch = self._cursor.epoch - bool(self._cursor.timing.earlier)
            return ElementHandle(Query.of_element(found.numbers[0], epoch))

        def is_gone(found: Found) -> bool:
            return not found.elements or (state == "hidden" and found.elements[0].is_visible is False)

        found, visit = self._finder.look(target.query), self._cursor.current()
        self._finder.check_strictness(target, found)
        if found.elements and (state == "detached" or self._shows(target, found.elements[0])):
            sentence = f"{self._finder.show(target.query)} is still there on {self._finder.address(visit)}"
            if visit.snapshot.has_scripts:
                raise Unsure(f"{sentence}, but a script may take it away")
            raise PageError(f"Timeout: {sentence}")
        if visit.outdated:
            raise Unsure(visit.outdated)
        self._cursor.timing.skip([*map(is_gone, self._finder.on_earlier(target.query)), True].index(True))
        return None

    def wait_for_load_state(self, state: str = "load") -> None:
        self._cursor.timing.reach(state)

    def wait_for_url(self, url: Any, wait_until: str = "load") -> None:
        visit, timing = self._cursor.current(), self._cursor.timing
        address = self._address(visit)
        if not addresses.matches(url, address):
            pattern = self._secrets.quote(getattr(url, "pattern", url))
            sentence = f"the code waits for the address {pattern}, but the page is {self._secrets.quote(address)}"
            was_earlier = any(addresses.matches(url, old.page.url) for old in timing.earlier)
            if was_earlier or visit.outdated or visit.snapshot.is_drawn_by_scripts or TOKEN.search(address):
                raise Unsure(f"{sentence}, though it may have had another at some moment")
            raise PageError(f"Timeout: {sentence}")
        if not any(addresses.matches(url, old.page.url) for old in timing.earlier):
            timing.get_new_address()
        timing.reach(wait_until)

    def wait_for_timeout(self, timeout: float) -> None:
        timing, visit = self._cursor.timing, self._cursor.visit
        if timeout >= SHORTEST_PAUSE_SECONDS * 1000 and not timing.is_at_rest:
            if timing.is_changing or timing.earlier or not timing.is_loaded or (visit and visit.snapshot.has_scripts):
                self._cursor.assume(Assumption.PAUSE)
            timing.rest()
