"""Tells from recorded pages which actions in the browser were no submissions. This runs in workers.

Code has no pages of its own run, so its clicks are looked up on other pages of its workflow. One selector can mean
"Sign in" on one page and "Pay" on another, so a page counts only if the code can be shown to be on it: it has the
address that the code opened, it follows the page of the click before, or its form has the fields that the code filled.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from workflow_copilot.browser import locators
from workflow_copilot.browser.chain import STAMP, Action, RecordedPage, unpack
from workflow_copilot.browser.dom import Element, parse
from workflow_copilot.browser.submissions import form_of, submissions, what_submits
from workflow_copilot.incidents.reruns.page_code import Act, read_code
from workflow_copilot.workflow.model.code.page.values import HOLE


@dataclass(eq=False)
class _Page:
    recorded: RecordedPage
    following: "_Page | None" = None

    @cached_property
    def root(self) -> Element:
        return parse(self.recorded.html)

    def find(self, act: Act) -> list[Element]:
        found = locators.find(self.root, act.locator) if act.locator else []
        # Of several links, the code is taken to mean the one that the run followed.
        followed = {action.element for action in self.recorded.actions if action.kind == "click"}
        links = [one for one in found if one.get(STAMP) in followed] if all(one.tag == "a" for one in found) else []
        return links or found

    def submits(self, act: Act, element: Element) -> bool:
        action = Action(kind="select" if act.kind == "select" else "press" if act.kind == "press" else "click")
        following = self.following.recorded if self.following else None
        return bool(what_submits(action.model_copy(update={"value": act.value}), element, following))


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


def harmless_acts(code: str, packed_chains: list[bytes]) -> set[int]:
    """Return the indexes of the code's acts that these pages show to be no submissions."""
    pages: list[_Page] = []
    for chain in map(unpack, packed_chains):
        own = list(map(_Page, chain.pages))
        for page, following in pairwise(own):
            if page.recorded.actions and not (following.recorded.goto or following.recorded.follows_gap):
                page.following = following
        pages += [page for page in own if page.recorded.html]
    harmless: set[int] = set()
    here: set[_Page] = set()  # The pages that the code is known to be on.
    filled: list[Act] = []
    read = read_code(code)
    for index, act in enumerate(read.acts if read else ()):
        if act.kind in ("fill", "select"):
            filled.append(act)
            continue
        if act.kind == "goto":
            after = {page for page in pages if _is_at(page.recorded, act.value)}
        else:
            shown = _pages_that_show(act, filled, here, pages) if act.kind != "other" else {}
            if shown and not any(page.submits(act, one) for page, found in shown.items() for one in found):
                harmless.add(index)
            after = {page.following for page, found in shown.items() if page.following and _was_used(page, found)}
        here, filled = (here | after if act.is_optional else after), []
    return harmless


def _pages_that_show(act: Act, filled: list[Act], here: set[_Page], pages: list[_Page]) -> dict[_Page, list[Element]]:
    """Find the pages that show what an act does, each with the elements that it may use there."""
    if act.locator == () and not (filled and filled[-1].kind == "fill"):
        return {}
    target = filled[-1] if act.locator == () else act  # The keyboard acts on the field that was filled last.
    having = {page: found for page in pages if (found := page.find(target))}
    if filled:
        # A fill that is not shown is on another page, or has changed this one.
        having = {page: found for page, found in having.items() if all(map(page.find, filled))}
    shown = {page: found for page, found in having.items() if page in here}
    if not shown and any(one.locator and _is_specific(one) for one in filled):
        shown = {page: found for page, found in having.items() if _are_in_one_form(page, found, filled)}
    if not shown and _asks_for_a_link(act):
        shown = having
    return having if shown and act.repeats else shown


def _are_in_one_form(page: _Page, found: list[Element], filled: list[Act]) -> bool:
    forms = set(map(form_of, found)) - {None}
    return all(forms & set(map(form_of, page.find(field))) for field in filled)


def _is_specific(act: Act) -> bool:
    """Whether a locator says more than a tag or a role, which any page may have."""
    last = (act.locator or ())[-1]
    says_little = last.method == "get_by_role" or re.fullmatch(r"input|textarea|select|.*type=.?text.?\]", last.text)
    return bool((last.name if says_little else last.text).strip(HOLE))


def _asks_for_a_link(act: Act) -> bool:
    """Whether a locator can only find a link, and says which."""
    if not act.locator or act.kind != "click":
        return False
    last = act.locator[-1]
    if last.method == "get_by_role":
        return last.text == "link" and bool(last.name.strip(HOLE) or len(act.locator) > 1)
    return "," not in last.text and bool(re.search(r"(?:^a[.#:\[]\S*|[\s>]a(?:[.#:\[]\S*)?)$", last.text))


def _was_used(page: _Page, found: list[Element]) -> bool:
    """Whether the run's last action on a page was with one of these elements, or in the form of one."""
    stamp = page.recorded.actions[-1].element
    scopes = [one if one.tag == "a" or (form := form_of(one)) is None else form for one in found]
    return any(scope.xpath(f"descendant-or-self::*[@{STAMP}=$stamp]", stamp=stamp) for scope in scopes)


def _is_at(page: RecordedPage, address: str) -> bool:
    """Whether a page is the one at an address, of which only the start, or whole parts of the path, may be unknown."""
    address = without_query(address).rstrip("/")
    if not address.strip(HOLE):
        return False
    pattern = "[^/]*".join(map(re.escape, address.split(HOLE)[:10]))
    pattern = rf"\w+://[^/]+(?:/[^/]+)*?{pattern.removeprefix('[^/]*')}" if address.startswith(HOLE) else pattern
    known = [page.goto, "" if page.url_is_guess else page.url]
    return any(re.fullmatch(pattern, without_query(one)[:500].rstrip("/")) for one in known)
