"""Finds the runs whose pages are from before a change of their site. It parses HTML, so call it in a worker.

A selector that fails on older runs may only be wrong for their data, so no verdict is evidence here, and neither is
anything that data can alter: rows, numbers, and what a page merely has or lacks. The site has changed if a control that
an older run used is gone from the same page of a newer run, and one that the older page lacks is in its place. It has
also changed if a page now has another value for one of its traits, such as the order of a table's columns.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from workflow_copilot.browser.chain import STAMP, Chain, unpack

_CONTROLS = "//a[@href] | //button | //input[not(@type='hidden')] | //select | //textarea | //*[@role='button']"
_BUTTON_TYPES = ("submit", "button", "reset")
_WORD_WITH_A_DIGIT = re.compile(r"(?<![\w-])(?=[\w-]*?\d)[\w-]+")
_FIXED_ADDRESS = re.compile(r"(?!#?$|javascript:)\D+")


class _Control(NamedTuple):
    place: tuple[str, str]
    """The id of the nearest element around it that has one, and its kind or, for a link, where it leads."""
    names: tuple[str, ...]


@dataclass
class _Site:
    """What one run saw of a site. Controls are listed by their page's address, without its numbers and its query."""

    seen: defaultdict[str, set[_Control]] = field(default_factory=lambda: defaultdict(set))
    used: defaultdict[str, set[_Control]] = field(default_factory=lambda: defaultdict(set))
    traits: defaultdict[object, set[object]] = field(default_factory=lambda: defaultdict(set))
    """The values that each trait was seen to have."""


def count_current(packed: Sequence[bytes]) -> int:
    """Given some runs' chains, newest first, count those that are from after the site's last change."""
    sites = [_read(unpack(one)) for one in packed]
    return next((count for count in range(1, len(sites)) if _has_changed(sites[count:], sites[:count])), len(sites))


def _has_changed(older: list[_Site], newer: list[_Site]) -> bool:
    """Whether the site changed just after the first of `older`. What comes and goes among the runs is data."""
    before, after = _together(older), _together(newer)
    for page, used in older[0].used.items():
        places_of_new = {control.place for control in after.seen[page] - before.seen[page]}
        if any(control.place in places_of_new for control in used - after.seen[page]):
            return True
    return any(after.traits[key] and after.traits[key].isdisjoint(before.traits[key]) for key in older[0].traits)


def _together(sites: list[_Site]) -> _Site:
    whole = _Site()
    for site in sites:
        for page, controls in site.seen.items():
            whole.seen[page] |= controls
        for key, values in site.traits.items():
            whole.traits[key] |= values
    return whole


def _read(chain: Chain) -> _Site:
    from lxml import etree  # Slow to import, and most replays have no pages.

    site = _Site()
    for page in chain.pages:
        root = etree.HTML(page.html.encode(errors="replace"), etree.HTMLParser(encoding="utf-8")) if page.html else None
        if root is None or page.url_is_guess:
            continue
        address, stamps = _without_data(page.url), {action.element for action in page.actions}
        for element in root.xpath(_CONTROLS):
            if control := _control(element):
                site.seen[address].add(control)
                if element.get(STAMP) in stamps:
                    site.used[address].add(control)
        for key, value in _traits(root, page.url):
            site.traits[key].add(value)
    return site


def _traits(root: Any, url: str) -> Iterator[tuple[object, object]]:
    """Yield what a page's template decides and its data does not, each as a key and a value."""
    address, query = _without_data(url), urlsplit(url)[2:]
    for element in root.xpath("//*[@id][not(ancestor::tr)]"):
        yield ("tag", address, query, element.get("id")), element.tag
    for label in root.xpath("//dt | //label | //tr[count(*) = 2][td]/th"):
        for name in label.xpath("following-sibling::*[1]/@id"):
            yield ("id beside", address, _words(label)), _WORD_WITH_A_DIGIT.sub("0", name)
    for row in root.xpath("//tr[count(th) > 1][not(td)]"):
        headings = tuple(map(_words, row.xpath("th")))
        yield ("columns", address, frozenset(headings)), headings


def _words(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def _control(element: Any) -> _Control | None:
    """Describe a control by what a selector might name. None if it belongs to a record, so that its names are data."""
    label = "" if element.tag in ("select", "textarea") else _words(element)
    if element.tag == "a":
        kind = element.get("href", "")
        is_of_a_record = not _FIXED_ADDRESS.fullmatch(kind)
    else:
        is_a_button = element.tag not in ("input", "select", "textarea") or element.get("type") in _BUTTON_TYPES
        kind, label = ("button", label or element.get("value", "")) if is_a_button else ("field", "")
        is_of_a_record = bool(element.xpath("ancestor::tr | ancestor::li"))
    names = (element.get("id", ""), element.get("name", ""), label)
    place = _WORD_WITH_A_DIGIT.sub("0", "".join(element.xpath("ancestor::*[@id][1]/@id"))), kind
    return None if is_of_a_record else _Control(place, tuple(_WORD_WITH_A_DIGIT.sub("0", name) for name in names))


def _without_data(url: str) -> str:
    parts = urlsplit(url)
    return parts.netloc.partition(":")[0] + _WORD_WITH_A_DIGIT.sub(
        "0", f"{parts.path}#{parts.fragment.partition('?')[0]}"
    )
