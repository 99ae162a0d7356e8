"""Reads the pages that code sent through a run's timeline. Their secrets are still in the clear. Workers run this.

The scripts of a site can change what a snapshot says, so a message that is malformed only makes its pages missing.
"""

import functools
import itertools
import re

from pydantic import BaseModel, ValidationError

from workflow_copilot.browser.chain import STAMP, Action, RecordedPage
from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.capture.messages import SECRET, messages_of
from workflow_copilot.skyvern.lenient import as_text
from workflow_copilot.workflow.secrets.redact import STARS

MAX_CHARS = 24 << 20
"""How much HTML and CSS a test's pages may have together. Each page holds all of its styles."""

_WHY_MISSING = {
    "limit": "the test had captured as much as it may",
    "listener": "the code answers dialogs, which a page does not show",
    "size": "the page was too large to capture",
    "unreadable": "the page could not be read while the test ran",
}
_CUT_OFF = "the block ended before it had sent all its pages"
_TYPING = ("type", "press_sequentially", "insert_text")
_PLAIN_OPTIONS = {"selector", "timeout", "no_wait_after", "force", "strict", "delay"}
_IN_A_FORM = ("fill", "select", "check", "uncheck")
_STAMPS = re.compile(rf' {STAMP}="(\d+)"')
_CHOICE = re.compile(r' (?:checked|selected|unique_was)="[^"]*"')


class _Entry(BaseModel):
    """One call of the code, with the page before it. `recorder.code` and `snapshot.js` write these."""

    call: str
    on: str = ""
    options: set[str] = set()
    value: str = ""
    chosen: list[str] = []
    download: str = ""
    failed: bool = False
    never_ready: bool = False
    in_other_tab: bool = False

    missing: str = ""
    url: str = ""
    same: tuple[int, int] = (0, 0)
    """How many tags at its beginning, and at its end, the page has in common with the one before."""
    parts: list[str] = []
    styles: list[str] | None = None
    sheets: list[tuple[str, str]] = []
    visible: str | None = None
    element: int = -1
    had_text: bool = False
    is_password: bool = False
    is_apart: bool = False

    def whole(self, before: list[str]) -> list[str]:
        """Return all the parts of the page, given those of the one before."""
        start, end = self.same
        return [*before[:start], *self.parts, *before[len(before) - end :]]


class _Message(BaseModel):
    number: int
    entries: list[_Entry]


class _LastPage(BaseModel):
    url: str
    html: str
    is_cut: bool


def kept_page(block: Json) -> RecordedPage | None:
    """Return the page that a block of a timeline kept, if it is the block that keeps a run's last page."""
    try:
        found = _LastPage.model_validate_json(next(iter(messages_of(block)), ""))
    except ValidationError:
        return None
    html, visible = f"<!DOCTYPE html>{found.html}", tuple(_STAMPS.findall(found.html))
    page = RecordedPage(
        block="", url=found.url, html=html, visible=visible, missing=_WHY_MISSING["size"] * found.is_cut
    )
    return page if _is_on_a_site(found.url) else None


def last_page(block: Json) -> RecordedPage | None:
    """Return the page on which a block with a recorder ended, with what was visible and without styles."""
    entries = _entries(block)
    if not entries or not _is_on_a_site(entries[-1].url):
        return None
    parts = functools.reduce(lambda before, entry: before if entry.missing else entry.whole(before), entries, [""])
    visible = None if entries[-1].visible is None else tuple(entries[-1].visible.split())
    return RecordedPage(block="", url=entries[-1].url, html="<".join(parts), visible=visible)


def typed_passwords(block: Json) -> list[str]:
    """List what a block with a recorder typed into password fields, other than the secrets that Skyvern stores."""
    typed = (entry.value for entry in _entries(block) if entry.is_password and entry.call in ("fill", *_TYPING))
    return [text for text in typed if text and STARS not in text and not SECRET.search(text)]


def _entries(block: Json) -> list[_Entry]:
    """Return all that a block's recorder noted, which is in its last message."""
    try:
        return max(map(_Message.model_validate_json, messages_of(block)), key=lambda one: one.number).entries
    except ValueError:  # There is none, or it is malformed.
        return []


class Reader:
    """Reads the code blocks of one test, in order, since each style sheet was sent only once."""

    def __init__(self) -> None:
        self._sheets: dict[str, str] = {}
        self._styles = functools.cache(lambda names: "\n".join(self._sheets[name] for name in names))
        self._numbers = itertools.count()
        self._chars = 0

    def pages_of(self, block: Json, execution: int) -> list[RecordedPage] | None:
        """Return the pages of one execution of a block, or None if it had no recorder."""
        if not (entries := _entries(block)):
            return None
        blank = RecordedPage(block=as_text(block.get("label")), execution=execution, url="", html="")
        pages = self._pages(entries, blank)
        last = entries[-1]
        if last.failed and block.get("status") == "completed":
            pages.append(blank.as_missing("the code failed, and Skyvern's model finished the block"))
        elif last.call != "end" and not (last.failed or last.missing):
            pages.append(blank.as_missing(_CUT_OFF))
        return pages

    def _pages(self, entries: list[_Entry], blank: RecordedPage) -> list[RecordedPage]:
        pages: list[RecordedPage] = []
        parts: list[str] = []
        goto, was_apart = "", False
        for entry in entries:
            if self._chars > MAX_CHARS:
                return [*pages, blank.as_missing(_WHY_MISSING["limit"])]
            if entry.missing:
                pages.append(blank.as_missing(_WHY_MISSING.get(entry.missing, _CUT_OFF)))
                goto = ""
                continue
            parts = entry.whole(parts)
            self._sheets.update(entry.sheets)
            if entry.call != "goto":  # What Skyvern masked here, such as a one-time code, must equal nothing else.
                entry.value = entry.value.replace(STARS, f"__stored(#{next(self._numbers)})__")
            action, is_apart = _action(entry), entry.is_apart or entry.in_other_tab
            if _is_on_a_site(entry.url):
                seen = {"url": entry.url, "html": "<".join(parts), "goto": goto, "follows_gap": is_apart or was_apart}
                page = blank.model_copy(update=seen | self._appearance(entry) | {"actions": (action,) * bool(action)})
                if pages and _is_still(pages[-1], page):
                    page = pages[-1].model_copy(update={"actions": pages.pop().actions + page.actions})
                else:
                    self._chars += len(page.html) + len(page.styles or "")
                pages.append(page)
            elif action or goto:
                pages.append(blank.model_copy(update={"goto": goto}).as_missing("the page had no web address"))
            goto, was_apart = entry.value if entry.call == "goto" and not entry.failed else "", is_apart
        return pages

    def _appearance(self, entry: _Entry) -> dict[str, object]:
        if entry.styles is not None and all(name in self._sheets for name in entry.styles):
            return {"styles": self._styles(tuple(entry.styles))}
        return {"visible": None if entry.visible is None else tuple(entry.visible.split())}


def _is_on_a_site(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _action(entry: _Entry) -> Action | None:
    """Say what a call did on its page, or return None if it did nothing there."""
    call, element = entry.call, str(entry.element) if entry.on and entry.element >= 0 else ""
    if call == "end" or (call == "goto" and not entry.failed) or (entry.failed and entry.never_ready):
        return None
    other = Action(kind="other", element=element, value=f"called {call}{', which failed' * entry.failed}")
    if entry.failed or not element:
        return other
    if call in ("click", "click_and_claim_download") and entry.options <= _PLAIN_OPTIONS:
        return Action(kind="click", element=element, download=entry.download)
    if call in ("fill", "clear") or (call in _TYPING and not entry.had_text and "\n" not in entry.value):
        return Action(kind="fill", element=element, value=entry.value)
    if call == "press":
        return Action(kind="press", element=element, value=entry.value, download=entry.download)
    if call == "select_option" and len(entry.chosen) == 1:
        return Action(kind="select", element=element, value=entry.chosen[0], download=entry.download)
    if call in ("check", "uncheck", "set_checked"):
        return Action(kind="check" if call == "check" or entry.value == "True" else "uncheck", element=element)
    return other


def _is_still(page: RecordedPage, later: RecordedPage) -> bool:
    """Tell whether nothing has changed on a page but the fields that were filled in, so that it is one page."""
    if later.goto or later.follows_gap or page.missing or any(one.kind not in _IN_A_FORM for one in page.actions):
        return False
    if (page.url, page.styles, page.visible) != (later.url, later.styles, later.visible):
        return False
    used = {action.element for action in page.actions}
    has_chosen = any(action.kind != "fill" for action in page.actions)

    def is_explained(old: str, new: str) -> bool:
        stamp = _STAMPS.search(old)
        if stamp and stamp[1] in used and stamp[0] in new:
            return True
        is_one_of_several = old.startswith("option ") or ' type="radio"' in old
        return has_chosen and is_one_of_several and _CHOICE.sub("", old) == _CHOICE.sub("", new)

    before, after = page.html.split("<"), later.html.split("<")
    return len(before) == len(after) and all(
        old == new or is_explained(old, new) for old, new in zip(before, after, strict=True)
    )
