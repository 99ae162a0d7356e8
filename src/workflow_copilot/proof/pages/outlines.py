"""Compares the outlines of pages from before and after some code broke. It parses HTML, so call it in a worker.

An outline is a page's markup without its data: which elements are in which, their names, and the words of its controls.
Data can change that too, so this alone is no evidence that a site has changed. It only says where, once the runs of the
code have shown that it did.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from workflow_copilot.browser.chain import STAMP, Chain, RecordedPage, unpack
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.proof.pages.code_history import Breakage
from workflow_copilot.proof.pages.site_changes import RECORD, changed_pages, page_of, without_numbers, words_of

_NAMING = ("id", "class", "name", "type", "role", "data-testid")
_OUTSIDE_ROWS = ("href", "action", "aria-label", "placeholder", "title")
_CAPTIONS = ("a", "button", "label", "legend", "summary", "th", "dt")

_Place = tuple[str, frozenset[str]]
"""A page, and the addresses and choices that led to it."""


class Dated(NamedTuple):
    """A run's packed chain, with what else says which site it shows."""

    packed: bytes
    began: int
    fell_back: bool = False
    breakage: Breakage | None = None


def pages_changed_since(runs: Sequence[Dated]) -> list[set[str]]:
    """Given some runs, newest first, list for each the pages that have changed since, as `page_of` has them."""
    # Where code fell back and still works in other runs, its pages are not of a new site, however they look.
    odd = len(list(takewhile(lambda run: run.fell_back and not run.breakage, runs)))
    changed = [set[str]() for _ in range(odd)] + changed_pages([run.packed for run in runs[odd:]])
    for breakage in {run.breakage for run in runs if run.breakage}:
        after = [unpack(run.packed) for run in runs if run.breakage == breakage]
        before = [index for index, run in enumerate(runs) if run.began < breakage.since]
        found = _with_other_outlines(
            [unpack(runs[index].packed) for index in before], after, breakage.is_for_all_inputs
        )
        for index in before:
            changed[index] = changed[index] | found
    return changed


def _with_other_outlines(before: Sequence[Chain], after: Sequence[Chain], for_all_inputs: bool) -> set[str]:
    """Find the pages, as `page_of` has them, that look otherwise in every later run than in every earlier one.

    Unless the code is known to fail for all inputs, only pages that were reached in the same way are compared.
    """
    old, new = (_outlines(chains, for_all_inputs) for chains in (before, after))
    compared = [place for place in old if for_all_inputs or place in new]
    same = {place[0] for place in compared if not old[place].isdisjoint(new[place])}
    return {address for address, _ in compared} - same


def _outlines(chains: Sequence[Chain], for_all_inputs: bool) -> defaultdict[_Place, set[frozenset[object]]]:
    """Collect for each place the outline that each run saw there."""
    from workflow_copilot.browser.dom import parse  # lxml is slow to import, and most replays have no pages.

    found = defaultdict[_Place, set[frozenset[object]]](set)
    for chain in chains:
        seen, way = defaultdict[_Place, set[object]](set), set[str]()
        for page in (page for page in chain.pages if page.html):
            root = parse(page.html)
            way.add(TOKEN.sub("", "".join(urlsplit(page.url)[2:])))
            if not page.url_is_guess:
                seen[page_of(page.url), frozenset(() if for_all_inputs else way)].update(_outline(root))
            way.update(_choices(root, page))
        for place, outline in seen.items():
            found[place].add(frozenset(outline))
    return found


def _choices(root: Any, page: RecordedPage) -> Iterator[str]:
    """Yield what was typed or chosen on a page, and the words of each row that was used."""
    for action in page.actions:
        yield TOKEN.sub("", action.value)
        for element in root.xpath(f"//*[@{STAMP}=$stamp]", stamp=action.element):
            yield from map(words_of, element.xpath(RECORD)[-1:])


def _outline(root: Any) -> Iterator[object]:
    for element in root.xpath("//body//*[not(self::script or self::style or self::option)]"):
        names = [element.get(name, "") for name in _NAMING]
        if not element.xpath(RECORD):
            names += [element.get(name, "").partition("?")[0] for name in _OUTSIDE_ROWS]
            names.append(words_of(element) if element.tag in _CAPTIONS else "")
            names.append(element.get("value", "") if element.get("type") in ("submit", "button") else "")
        elif element.tag == "th" and not element.xpath("../td"):
            names.append(words_of(element))
        yield element.getparent().tag, element.tag, *(without_numbers(TOKEN.sub("", name)) for name in names)
