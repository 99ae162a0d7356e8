"""Tells from recorded pages which actions in the browser were no submissions. This runs in workers.

Code has no pages of its own run, so its clicks are looked up on other pages of its workflow. One selector can mean
"Sign in" on one page and "Pay" on another, so a page counts only if the code can be shown to be on it: it has the
address that the code opened, it follows the page of the click before, or its form has the fields that the code filled.

A model-driven block is judged by its own pages. With none it may have submitted, unless it ended the run before any
action. `login`, `extraction`, `validation` and `goto_url` blocks never submit.
"""

import ast
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from workflow_copilot.browser.chain import STAMP, Action, Chain, RecordedPage, unpack
from workflow_copilot.browser.dom import Element, by_stamp, parse
from workflow_copilot.browser.static_locators import BY_SELECTOR, find
from workflow_copilot.browser.submissions import form_of, is_field, submissions, what_submits
from workflow_copilot.incidents.reruns.page_code import FUNCTIONS, Act, read_code
from workflow_copilot.workflow.model.code.page.values import HOLE

_FILLING = ("fill", "select", "check", "uncheck")
_ENDS_IN_A_LINK = re.compile(r"(?:^|[\s>])a(?:[.#:][\w-]+(?:\([^()]*\))?|\[[^\]]*\])*$")


class CodeBlock(NamedTuple):
    """A block of page code, with what decides the page that it begins on."""

    label: str
    code: str
    before: tuple[tuple[str, str], ...] = ()
    """The label and code of the blocks that used the browser just before it."""
    is_in_loop: bool = False


@dataclass(eq=False)
class _Page:
    recorded: RecordedPage
    following: "_Page | None" = None

    @cached_property
    def root(self) -> Element:
        return parse(self.recorded.html)

    def find(self, act: Act) -> list[Element]:
        found = find(self.root, act.locator) if act.locator else []
        # Of several links, the code is taken to mean the one that the run followed.
        followed = {action.element for action in self.recorded.actions if action.kind == "click"}
        links = [one for one in found if one.get(STAMP) in followed] if all(one.tag == "a" for one in found) else []
        return links or found

    def submits(self, act: Act, element: Element) -> bool:
        action = Action(kind="press" if act.kind == "press" else "click", value=act.value)
        following = self.following.recorded if self.following else None
        return bool(what_submits(action, element, following))


_Position = list[set[_Page]]
"""Where the code is: for each way that it may have come, the pages that show that place. An empty set is unknown."""


def recorded_submissions(packed: bytes) -> dict[str, list[str]]:
    """Map each block that has pages in a run's chain to what it may have submitted there."""
    chain = unpack(packed)
    # A page that is missing, and has no action, is only the one that a block ended on.
    pages = [page if page.actions else page.model_copy(update={"missing": ""}) for page in chain.pages]
    found: dict[str, list[str]] = {page.block: [] for page in pages}
    for one in submissions(chain.model_copy(update={"pages": tuple(pages)})):
        found[one.block].append(f"{one.what} on {without_query(one.url)}" if one.url else one.what)
    return found


def without_query(url: str) -> str:
    """Return an address with its scheme, host and path alone, since the rest often holds a secret."""
    return re.sub(r"(?<=//)[^/]*@", "", re.split(r"[?#]", url, maxsplit=1)[0], count=1)


def harmless_acts(block: CodeBlock, packed_chains: list[bytes]) -> set[int]:
    """Return the indexes of a block's acts that these pages show to be no submissions."""
    chains = [_linked(unpack(packed)) for packed in packed_chains]
    pages = [page for chain in chains for page in chain if page.recorded.html]
    position: _Position = [set()]
    harmless: set[int] = set()
    for label, code in (*block.before, (block.label, block.code)):
        if (read := read_code(code)) is None:
            position, harmless = [set()], set()
            continue
        starts = {page for chain in chains if (page := _start_of(label, chain))}
        harmless, position = _follow(read.acts, [starts] if starts else position, pages, block.is_in_loop)
    return harmless


def _linked(chain: Chain) -> list[_Page]:
    """List a chain's pages, each with the one that its actions led to. Filling in a form stays on one page."""
    pages: list[_Page] = []
    for page in chain.pages:
        before = pages[-1].recorded if pages else None
        if before and before.actions and not (before.missing or page.goto or page.follows_gap):
            if page.html and page.url == before.url and all(one.kind in _FILLING for one in before.actions):
                pages[-1].recorded = page.model_copy(update={"goto": before.goto})
                continue
            pages[-1].following = _Page(page)
            pages.append(pages[-1].following)
        else:
            pages.append(_Page(page))
    return pages


def _start_of(label: str, chain: list[_Page]) -> _Page | None:
    """Find the page on which a block began: its first, or the last before it if it recorded none."""
    for before, page in zip([None, *chain], chain, strict=False):
        if page.recorded.block == label:
            if page.recorded.html:
                return None if page.recorded.goto else page
            return before if before and before.recorded.html and not before.recorded.actions else None
    return None


def _follow(acts: list[Act], start: _Position, pages: list[_Page], is_in_loop: bool) -> tuple[set[int], _Position]:
    """Follow acts from page to page. Returns the indexes of the harmless ones, and where they end."""
    harmless: set[int] = set()
    positions: dict[tuple[ast.AST, ...], _Position] = {(): start}
    filled: list[Act] = []
    for index, act in enumerate(acts):
        if act.kind in ("fill", "select"):
            filled += [] if act.locator == () else [act]
            continue
        outer = [act.branch[:length] for length in range(len(act.branch))]
        here = next(positions[one] for one in (act.branch, *reversed(outer)) if one in positions)
        if act.branch[:1] and isinstance(act.branch[0], FUNCTIONS) and act.branch not in positions:
            here = [set()]  # The function is called in several places.
        if act.kind == "goto":
            after = {page for page in pages if _is_at(page.recorded, act.value)}
        else:
            shown = _pages_that_show(act, filled, here, pages, act.repeats or is_in_loop) if act.kind != "other" else {}
            if shown and not any(page.submits(act, one) for page, found in shown.items() for one in found):
                harmless.add(index)
                if act.kind == "click" and all(is_field(one) for found in shown.values() for one in found):
                    filled.append(replace(act, kind="fill"))
                    continue
            after = {page.following for page, found in shown.items() if page.following and _was_used(act, page, found)}
        positions[act.branch], filled = [after], []
        if not (act.branch[:1] and isinstance(act.branch[0], FUNCTIONS)):
            positions |= {one: [*positions[one], after] for one in outer if one in positions}
    return harmless, positions[()]


def _pages_that_show(
    act: Act, filled: list[Act], here: _Position, pages: list[_Page], repeats: bool
) -> dict[_Page, list[Element]]:
    """Find the pages that show what an act does, each with the elements that it may use there."""
    if act.locator == () and not (filled and filled[-1].kind == "fill"):
        return {}
    target = filled[-1] if act.locator == () else act  # The keyboard acts on the field that was filled last.
    having = {page: found for page in pages if (found := page.find(target)) and all(map(page.find, filled))}
    is_placed = all(here) and not here[-1].isdisjoint(having)
    shown = {page: found for page, found in having.items() if is_placed and any(page in one for one in here)}
    if not shown and any(one.locator and _is_specific(one) for one in filled):
        shown = {page: found for page, found in having.items() if _are_in_one_form(page, found, filled)}
    if _asks_for_a_link(act):
        return shown or (having if _is_specific(act) or len(act.locator or ()) > 1 else {})
    return having if shown and repeats else shown  # Later passes may be on any page.


def _are_in_one_form(page: _Page, found: list[Element], filled: list[Act]) -> bool:
    forms = set(map(form_of, found)) - {None}
    return all(forms & set(map(form_of, page.find(field))) for field in filled)


def _is_specific(act: Act) -> bool:
    """Whether a locator says more than a tag or a role, which any page may have."""
    last = (act.locator or ())[-1]
    says_little = last.method == "get_by_role" or re.fullmatch(r"a|input|textarea|select|.*type=.?text.?\]", last.text)
    return bool((last.name if says_little else last.text).strip(HOLE))


def _asks_for_a_link(act: Act) -> bool:
    if not act.locator or act.kind != "click":
        return False
    last = act.locator[-1]
    if last.method == "get_by_role":
        return last.text == "link"
    return last.method in BY_SELECTOR and "," not in last.text and bool(_ENDS_IN_A_LINK.search(last.text))


def _was_used(act: Act, page: _Page, found: list[Element]) -> bool:
    """Whether the run left a page as this act does. Enter in a form's field does the same as the form's button."""
    last = page.recorded.actions[-1]
    used = by_stamp(page.root, last.element)
    if used is None or last.kind not in ("click", "press"):
        return False
    if "press" in (act.kind, last.kind) and (form := form_of(used)) is not None:
        return form in map(form_of, found)
    return any(one in (used, *used.iterancestors()) or used in one.iterancestors() for one in found)


def _is_at(page: RecordedPage, address: str) -> bool:
    """Whether a page is the one at an address, of which only the start, or whole parts of the path, may be unknown."""
    address = without_query(address).rstrip("/")
    if not address.strip(HOLE):
        return False
    pattern = "[^/]*".join(map(re.escape, address.split(HOLE)[:10]))
    pattern = rf"\w+://[^/]+(?:/[^/]+)*?{pattern.removeprefix('[^/]*')}" if address.startswith(HOLE) else pattern
    known = [page.goto, "" if page.url_is_guess else page.url]
    return any(re.fullmatch(pattern, without_query(one)[:500].rstrip("/")) for one in known)
