"""Groups the recorded pages that look alike into one visit, and sorts the run's actions there by their effect."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from workflow_copilot.browser.chain import STAMP, Action, RecordedPage, Source
from workflow_copilot.browser.playback import addresses
from workflow_copilot.browser.playback.view import Control, Element, Label, Request, Snapshot, Values
from workflow_copilot.browser.tokens import TOKEN

Edit = Literal["set", "toggled", "toggled back"]
"""Unless a field was set, its value still depends on what it held at first."""

REPEATED = "the run repeated an action here, as the first seemed to do nothing"

_STAMP_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits
_INPUT = re.compile(rf'<input\b[^<>]*\b{STAMP}="([^"<>]*)"[^<>]*>')
_FIELD_STATE = re.compile(r' (?:value|checked)="[^"]*"')


@dataclass(frozen=True)
class Use:
    """A click on an element, or a key that is pressed on it."""

    element: Element
    key: str = ""

    @property
    def control(self) -> Control:
        return self.element.enter if self.key == "Enter" else self.element.click


@dataclass
class Step:
    """One of the run's actions."""

    page: int
    action: Action
    element: Element | None
    """None if the action cannot be replayed."""
    values: Values
    """What the fields hold after it."""
    effect: Literal["edit", "focus", "commit"]
    """Code must make each commit, in order. Of edits only the values count, and of focus nothing."""
    changed_nothing: bool = False
    """The page looked the same after this commit."""

    @property
    def use(self) -> Use | None:
        return Use(self.element, self.action.value if self.action.kind == "press" else "") if self.element else None


@dataclass
class Visit:
    """The code's stay on one page, which is pages `first` to `last` of the chain. Those look alike."""

    first: int
    last: int
    page: RecordedPage
    snapshot: Snapshot
    steps: list[Step]
    """The run's actions that are still to be done."""
    values: Values
    """The fields that the code has changed."""
    run_values: Values = field(default_factory=dict)
    """Those that the run had changed before `steps`."""
    edits: dict[str, Edit] = field(default_factory=dict)
    """How the code has used each field."""
    run_edits: dict[str, Edit] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    """The fields whose value at the start may not be the one that the snapshot has."""
    revised: Label | None = None
    """A list or a check box to which the code gave a wrong value at first. A script may have acted on that."""
    outdated: str = ""
    """Why the live page may no longer look like the snapshot, or ""."""
    can_reopen: bool = False
    """Asking for its address gives this page."""
    follows_post: bool = False
    """A form was sent to get here, so the page may hold a message that is shown only once."""
    was_reopened: bool = False
    """The run opened its address again, and the code has not."""

    @property
    def next_commit(self) -> Step | None:
        return next((step for step in self.steps if step.effect == "commit"), None)

    def values_after(self, steps: Sequence[Step]) -> Values:
        return steps[-1].values if steps else self.run_values

    def edits_after(self, steps: Sequence[Step]) -> dict[str, Edit]:
        edits = dict(self.run_edits)
        for step in steps:
            if step.effect == "edit" and step.element:
                control = step.element.click
                note_edit(edits, control.key, toggles=(step.action.kind, control.kind) == ("click", "checkbox"))
        return edits


def note_edit(edits: dict[str, Edit], key: str, toggles: bool) -> None:
    before = edits.get(key)
    edits[key] = "set" if not toggles or before == "set" else "toggled back" if before == "toggled" else "toggled"


def continues(pages: Sequence[RecordedPage], index: int) -> bool:
    """Whether a page shows what the one before it led to."""
    return index < len(pages) and not (pages[index].goto or pages[index].follows_gap or pages[index].missing)


def looks_alike(earlier: RecordedPage, later: RecordedPage) -> bool:
    """Whether two snapshots differ at most in their tokens, and in the values of inputs that the run used."""
    if (
        earlier.url != later.url
        or earlier.styles != later.styles
        or set(earlier.visible or ()) != set(later.visible or ())
    ):
        return False
    used = {action.element for action in earlier.actions}

    def look(html: str) -> str:
        html = _INPUT.sub(lambda tag: _FIELD_STATE.sub("", tag[0]) if tag[1] in used else tag[0], html)
        return TOKEN.sub("", html).replace(' style=""', "")

    return look(earlier.html) == look(later.html)


def fill_in(pages: Sequence[RecordedPage]) -> list[RecordedPage]:
    """Give a page that has no list of what was visible the list of the page before, if the two look alike."""
    filled = list(pages[:1])
    for page in pages[1:]:
        listed = page if page.visible is not None else page.model_copy(update={"visible": filled[-1].visible})
        filled.append(listed if listed.visible == page.visible or looks_alike(filled[-1], listed) else page)
    return filled


def last_alike(pages: Sequence[RecordedPage], first: int) -> int:
    """Return the last page that could be in a visit with `first`. Only the browser can tell if a commit parts them."""
    last, was_used = first, False
    while last + 1 < len(pages):
        page, following = pages[last], pages[last + 1]
        was_used = was_used or bool(page.actions)
        reopens = not was_used and not following.follows_gap and addresses.is_same(following.goto, page.url)
        if not ((continues(pages, last + 1) or reopens) and looks_alike(page, following)):
            break
        last += 1
    return last


def make_visit(pages: Sequence[RecordedPage], first: int, last: int, snapshot: Snapshot) -> Visit:
    """Make the visit that starts at `first`, from a rehearsal of the actions of all pages up to `last`."""
    steps: list[Step] = []
    rehearsed = iter(snapshot.steps)
    for index in range(first, last + 1):
        for action in pages[index].actions:
            done = next(rehearsed)
            steps.append(Step(index, action, done.element, done.values, _effect(action, done.element)))
        if steps and steps[-1].effect == "focus" and steps[-1].page == last and _shows_more(pages, last):
            steps[-1].effect = "commit"  # The click on the field opened something, such as a calendar.
        if any(step.effect == "commit" for step in steps):
            steps[-1].changed_nothing = index < last and not steps[-1].action.download
            last = index
            break
    visit = Visit(first, last, pages[first], snapshot, steps, snapshot.values)
    visit.was_reopened = any(page.goto for page in pages[first + 1 : last + 1])
    if snapshot.is_drawn_by_scripts:
        visit.unsure = {key for key, one in snapshot.fields.items() if not one.is_in_html and not one.value}
        visit.unsure |= {key for key, one in snapshot.fields.items() if not one.is_in_html and one.options}
    return visit


def _effect(action: Action, element: Element | None) -> Literal["edit", "focus", "commit"]:
    if action.kind == "press":
        return "focus" if action.value == "Tab" else "commit"
    if element is None:
        return "commit"
    if action.kind != "click" or element.click.kind in ("checkbox", "radio"):
        return "edit"
    return "focus" if element.click.kind in ("text", "select") else "commit"


def _shows_more(pages: Sequence[RecordedPage], index: int) -> bool:
    if not continues(pages, index + 1) or pages[index].actions[-1].kind != "click":
        return False
    return pages[index].visible is None or bool(set(pages[index + 1].visible or ()) - set(pages[index].visible or ()))


def loads_a_document(old: Visit, new: Visit, request: Request | None, source: Source) -> bool:
    """Whether the browser surely loaded a new document, and no script merely redrew the old one."""
    if not addresses.has_same_origin(old.page.url, new.page.url):
        return True
    if not old.snapshot.has_scripts:
        return request is not None
    if old.snapshot.is_drawn_by_scripts or (request and "hx-" in request.handlers):
        return False
    if source == Source.MODEL and _was_redrawn(new.snapshot):
        return False
    if new.page.url_is_guess and new.page.visible is None:
        return request is not None and STAMP not in new.page.html
    if old.page.url.partition("#")[0] == new.page.url.partition("#")[0]:
        # A new document has new values in its hidden inputs, if the site guards its forms.
        return request is not None and set(TOKEN.findall(old.page.html)) != set(TOKEN.findall(new.page.html))
    return True


def _was_redrawn(snapshot: Snapshot) -> bool:
    """Whether a script has changed the document since Skyvern first stamped it, which it does in one unbroken count."""
    counts = [_STAMP_DIGITS.find(stamp[-1:]) for stamp in snapshot.stamps]
    return any((later - earlier) % len(_STAMP_DIGITS) != 1 for earlier, later in pairwise(counts))


def first_to_redo(pages: Sequence[RecordedPage], end: int) -> int:
    """Return the page to start from so as to be at `end`, with all that was typed on its address. It is -1 if none."""
    start = end if end < len(pages) and not (pages[end].goto or pages[end].missing) else end - 1
    index = start
    while index > 0 and continues(pages, index) and pages[index - 1].url == pages[start].url:
        index -= 1
        start = index if pages[index].actions and not pages[index].missing else start
    return start
