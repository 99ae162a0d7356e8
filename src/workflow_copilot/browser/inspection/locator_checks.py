"""Finds the locators that pick out an action's element, and only it, each time that several runs did that action.

They are tried on the bare HTML, where nothing is hidden by styles. So one that finds a single element there does not
find more on the live page.
"""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import NamedTuple

from lxml.etree import XPathError

from workflow_copilot.browser import chromium, dom
from workflow_copilot.browser.chain import STAMP, Chain, RecordedPage
from workflow_copilot.browser.dom import Element
from workflow_copilot.browser.inspection.locators import Locator, Variables, candidates, with_variables

MAX_OFFERED = 3
MAX_PASSES = 3
"""How many of a block's executions in each run are compared."""
PAGE_SECONDS = 20

_STAMPS = f"elements => elements.slice(0, 2).map(element => element.getAttribute('{STAMP}'))"

Execution = tuple[str, int]
Position = tuple[int, int]
"""The index of a page in its chain, and of an action on that page."""


class PagesOfRun(NamedTuple):
    chain: Chain
    variables: Callable[[str, int], Variables]
    """Gives the variables of a block's execution."""


class Offer(NamedTuple):
    """The best locators for an action. They hold in `held` of the `compared` runs that did it."""

    locators: list[Locator]
    held: int
    compared: int


@dataclass(frozen=True, eq=False)
class _Use:
    """One time that an element was used."""

    run: int
    position: Position
    page: RecordedPage
    element: Element
    kind: str
    variables: Variables

    @property
    def stamp(self) -> str:
        return str(self.element.get(STAMP))

    @property
    def likeness(self) -> tuple[str, ...]:
        """What stays the same from run to run, if the site does."""
        text = "" if self.element.tag in ("select", "textarea") else dom.text_of(self.element)
        return self.kind, self.element.tag, self.element.get("name", ""), with_variables(text, self.variables)


def offers(runs: Sequence[PagesOfRun], pages: set[int], with_browser: bool) -> dict[Position, Offer]:
    """Offer locators for the actions on some pages of the first run. Without a browser, only selectors can be tried.

    Raises NoBrowser.
    """
    shown = {(page.block, page.execution) for index, page in enumerate(runs[0].chain.pages) if index in pages}
    uses = [_uses_by_execution(number, run, shown) for number, run in enumerate(runs)]
    alike: dict[_Use, list[_Use]] = defaultdict(list)
    for execution in shown & uses[0].keys():
        for others in (found for of_run in uses for (label, _), found in of_run.items() if label == execution[0]):
            for own, other in _pairs(uses[0][execution], others):
                if own.position[0] in pages:
                    alike[own].append(other)

    tried = {
        use: [one for one in candidates(use.element, use.variables) if with_browser or one.is_selector] for use in alike
    }
    by_page: dict[tuple[int, int], dict[tuple[_Use, Locator], None]] = defaultdict(dict)
    for own, others in alike.items():
        for use in others:
            usable = (one for one in tried[own] if use.variables.keys() >= set(one.paths))
            by_page[use.run, use.position[0]].update(dict.fromkeys((use, one) for one in usable))
    tab = chromium.open_tab() if with_browser and by_page else None
    holding = set()
    for trials in map(list, filter(None, by_page.values())):
        found = tab.run(_find_in_browser(tab, trials), PAGE_SECONDS) if tab else map(_find_by_selector, trials)
        holding |= {trial for trial, stamps in zip(trials, found, strict=True) if stamps == [trial[0].stamp]}
    return {own.position: _best(own, others, tried[own], holding) for own, others in alike.items()}


def _uses_by_execution(number: int, run: PagesOfRun, shown: set[Execution]) -> dict[Execution, list[_Use]]:
    found: dict[Execution, list[_Use]] = defaultdict(list)
    labels, variables = {label for label, _ in shown}, functools.cache(run.variables)
    for index, page in enumerate(run.chain.pages):
        execution = (page.block, page.execution)
        if page.actions and page.block in labels and (page.execution < MAX_PASSES or execution in shown):
            root = dom.parse(page.html)
            for place, action in enumerate(page.actions):
                if action.element and (element := dom.by_stamp(root, action.element)) is not None:
                    use = _Use(number, (index, place), page, element, action.kind, variables(*execution))
                    found[execution].append(use)
    return found


def _pairs(own: list[_Use], others: list[_Use]) -> Iterator[tuple[_Use, _Use]]:
    """Pair the actions of two executions of a block. One may have more, as when it had to close a banner."""
    matcher = SequenceMatcher(None, [use.likeness for use in own], [use.likeness for use in others], autojunk=False)
    for _, start, end, other_start, other_end in matcher.get_opcodes():
        # Of those that differ, the last are paired, since what a run does in addition mostly comes first.
        both = zip(reversed(own[start:end]), reversed(others[other_start:other_end]), strict=False)
        yield from ((one, other) for one, other in both if one.kind == other.kind)


async def _find_in_browser(tab: chromium.Tab, trials: list[tuple[_Use, Locator]]) -> list[object]:
    from playwright.async_api import Error

    page = trials[0][0].page
    try:
        await tab.show(page.html, page.url)
    except Error:
        raise chromium.NoBrowser("Chromium could not show one of the pages") from None
    calls = (locator.on(tab.page, use.variables).evaluate_all(_STAMPS) for use, locator in trials)
    # A variable's value can make a selector malformed.
    return list(await asyncio.gather(*calls, return_exceptions=True))


def _find_by_selector(trial: tuple[_Use, Locator]) -> object:
    use, locator = trial
    root, selector = use.element.getroottree().getroot(), locator.text_for(use.variables)
    try:
        found = root.xpath(selector) if selector.startswith("//") else dom.select(root, selector)
    except (ValueError, XPathError):
        return None
    return [element.get(STAMP) for element in found]


def _best(own: _Use, uses: list[_Use], tried: list[Locator], holding: set[tuple[_Use, Locator]]) -> Offer:
    runs = {use.run for use in uses}
    held = {
        locator: len(runs - {use.run for use in uses if (use, locator) not in holding})
        for locator in tried
        if (own, locator) in holding
    }
    most = max(held.values(), default=0)
    best = [locator for locator, count in held.items() if count == most]
    # A fixed locator proves nothing while the variable that the element seems to depend on has had only one value.
    if best and best[0].paths and len({tuple(map(use.variables.get, best[0].paths)) for use in uses}) == 1:
        best = [locator for locator in best if locator.paths]
    # Of a loose and an exact form, the first is enough.
    distinct: dict[Locator, Locator] = {}
    for locator in best:
        distinct.setdefault(replace(locator, exact=False), locator)
    return Offer(list(distinct.values())[:MAX_OFFERED], most, len(runs))
