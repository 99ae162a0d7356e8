"""Shows a recorded page in the tab as code would have seen it, and asks the scripts beside this file about it.

Playwright only finds elements. Its own actions take many round trips, and wait for changes that never come here, so
our scripts check and do what it would.
"""

import json
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from workflow_copilot.browser import chromium
from workflow_copilot.browser.chain import STAMP, Action, RecordedPage
from workflow_copilot.browser.playback.findings import Unsure
from workflow_copilot.browser.playback.queries import Query
from workflow_copilot.workflow.simulation.page_driver import PageError

Values = dict[str, str]
"""The value of each field that was changed, by the field's key."""
Label = tuple[str, str]
"""What an element is, and its text: ("button", "Save")."""

MOST_KEPT = 5
"""How many of the latest pages can be shown again by their names."""

_NOSCRIPT = re.compile(r"(<noscript\b[^<>]*>)(?:(?!</?noscript).)*", re.S | re.I)
_BAD_SELECTOR = re.compile(r"while parsing|SyntaxError|Unknown engine|not a valid|Malformed selector|Unknown attribute")


class Request(BaseModel):
    """What the browser would ask the site for, unless a script stepped in."""

    method: Literal["GET", "POST"]
    url: str
    body: str = ""
    target: str = ""
    saves: bool = False
    """The link has the browser save what it would otherwise show."""
    handlers: str = ""
    """The attributes by which scripts may step in."""


class Control(BaseModel):
    """The element that a click or a key works."""

    number: int
    kind: Literal[
        "text", "select", "checkbox", "radio", "file", "hidden", "editor", "link", "submit", "button", "toggle", "plain"
    ]
    """A "button" and a "toggle" do only what a script makes them do. A toggle mostly shows or hides something."""
    label: Label
    key: str
    """Its key among the page's fields, or "" if it is none."""
    row: str
    """The text of the table's row or the list's item that it is in."""
    form: int | None
    is_about_cookies: bool
    handlers: str
    request: Request | None


class Element(BaseModel):
    path: list[int]
    """Its number, and then those of the elements around it."""
    label: Label
    markup: tuple[str, dict[str, str], str]
    """Its tag, a few attributes that name it, and its text."""
    type: str
    value: str
    is_visible: bool | None
    """None if only the styles could tell."""
    is_enabled: bool
    is_read_only: bool
    row: int | None
    click: Control
    enter: Control

    @property
    def number(self) -> int:
        return self.path[0]


class Found(BaseModel):
    numbers: list[int]
    rows: list[int]
    """The numbers of the rows and items that they are in."""
    elements: list[Element]
    """The first few."""
    results: list[Any]
    is_in_drawn_list: bool
    """The last is in a list whose items look as if a script had made them."""


class Field(BaseModel):
    label: Label
    value: str
    """What it holds before the page's actions."""
    form: int | None
    """The number of the form that sends it."""
    is_in_html: bool
    """A value that a script gave it may not be."""
    is_for_all_rows: bool
    """It is a check box in the head of a table."""
    is_secret: bool
    options: list[tuple[str, str]]

    def is_like(self, other: "Field | None") -> bool:
        return other is not None and (self.label, self.value, self.options) == (other.label, other.value, other.options)


class Rehearsed(BaseModel):
    """What one of the run's actions came to."""

    element: Element | None
    """None if the page does not have it, or the action is not one that can be done on it."""
    values: Values


class Snapshot(BaseModel):
    has_styles: bool
    has_scripts: bool
    is_drawn_by_scripts: bool
    may_have_shadow_roots: bool
    old_words: list[str]
    """A selector with one of these words may find other elements in Playwright 1.46."""
    stamps: dict[str, int]
    """The number of each stamped element, in document order."""
    fields: dict[str, Field]
    steps: list[Rehearsed]
    values: Values


class ScriptResult(BaseModel):
    result: Any
    strayed: str
    """The first thing that it used and that only a live page has."""
    failed: bool
    changed: bool


@cache
def _library() -> str:
    scripts = (Path(__file__).with_name(name).read_text() for name in ("forms.js", "snapshot.js", "commands.js"))
    return "\n".join(scripts)


class View:
    """One replay's use of the tab. Any method raises Unsure if the browser hangs or crashes."""

    def __init__(self) -> None:
        self._tab = chromium.open_tab()

    def open(
        self,
        page: RecordedPage,
        actions: Sequence[Action],
        name: int = 0,
        shared: Mapping[str, str] | None = None,
        own: Mapping[str, str] | None = None,
    ) -> Snapshot:
        """Show a page, and rehearse the run's actions on it.

        Values come over from the page before: `shared` ones were there in the run too, and `own` ones are the code's.
        """
        given = {
            "name": name,
            "most_kept": MOST_KEPT,
            "stamp": STAMP,
            "visible": page.visible,
            "styles": page.styles,
            "actions": [action.model_dump() for action in actions],
            "shared": shared or {},
            "own": own or {},
        }

        async def show() -> Any:
            # With scripts on, what is inside <noscript> makes no elements.
            await self._tab.show(_NOSCRIPT.sub(r"\1", page.html), page.url)
            script, evaluate = "given => globalThis.replay?.('open', JSON.parse(given))", self._tab.page.evaluate
            if (opened := await evaluate(script, json.dumps(given))) is None:  # The scripts last until the next site.
                await evaluate(f"() => {{ {_library()} }}")
                opened = await evaluate(script, json.dumps(given))
            return opened

        return Snapshot.model_validate_json(self._run(show))

    def find(self, query: Query, read: str = "", argument: str = "", every: bool = False) -> Found:
        """Find a query's elements, and make a read, such as "inner_text", of the first or of every one."""
        script = "(elements, asked) => replay('find', elements, asked)"
        asked = {"read": read, "argument": argument, "every": every}
        return Found.model_validate_json(self._run(lambda: query.build(self._tab.page).evaluate_all(script, asked)))

    def ask(self, command: str, *args: Any) -> Any:
        """Run one of the commands of commands.js."""
        script = "call => replay(...JSON.parse(call))"
        return json.loads(self._run(lambda: self._tab.page.evaluate(script, json.dumps([command, *args]))))

    def run_script(
        self, source: str, query: Query | None, every: bool, argument: Any, own_keys: Sequence[str] = ()
    ) -> ScriptResult:
        """Run a script of the code's, with the page, a query's first element or all of its elements."""
        self._tab.discard_after_use()
        first = "" if query is None else "elements, " if every else "elements[0], "
        make = f"scope => {{ with (scope) return ({source.strip().rstrip(';')}\n) }}"
        script = f"(elements, argument) => replay('runScript', {make}, [{first}argument], {json.dumps(own_keys)})"
        query = query or Query().then("locator", ":root")
        text = self._run(lambda: query.build(self._tab.page).evaluate_all(script, argument), is_selector_sure=True)
        return ScriptResult.model_validate_json(text)

    def _run(self, start: Callable[[], Coroutine[Any, Any, Any]], is_selector_sure: bool = False) -> Any:
        from playwright.async_api import Error

        async def work() -> Any:
            return await start()

        try:
            return self._tab.run(work())
        except TimeoutError:
            raise Unsure(f"the browser took more than {chromium.CALL_SECONDS} seconds over the recorded page") from None
        except (TypeError, AttributeError, AssertionError, ValueError):
            raise Unsure("Playwright does not take these arguments") from None
        except Error as error:
            if not is_selector_sure and _BAD_SELECTOR.search(error.message):
                raise PageError("the selector is not valid") from None
            self._tab.discard_after_use()
            raise Unsure("the browser could not do this on the recorded page") from error
