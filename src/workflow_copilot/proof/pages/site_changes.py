"""Finds the pages of a site that have changed since a run recorded them. It parses HTML, so call it in a worker.

A selector that fails on older runs may only be wrong for their data, so no verdict is evidence here, and neither is
anything that data can alter: rows, numbers, what a page merely has or lacks, and "Refund" where "Pay" was. A page has
changed if a control that an older run used is there under other names, and can be told to be the same control. It has
also changed if it has another value for one of its traits, such as the order of a table's columns.

A control is the same if it keeps its label, leads to the same address, sends the same form in the same way, or
downloads the same type of file. The other traits are the id of a label's field, which landmark has an id, and at the
very same address, the kind of element that has an id and the class of a text.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from workflow_copilot.browser.chain import STAMP, Chain, unpack

_CONTROLS = "//a[@href] | //button | //input[not(@type='hidden')] | //select | //textarea | //*[@role='button']"
RECORD = "ancestor::li | ancestor::tr[not(.//table | .//h1 | .//h2 | parent::*[count(tr) < 20]/tr/*/label[@for])]"
"""The rows around an element, but for those of a table that only lays out a page or a form."""
_FIELD_TAGS = ("input", "select", "textarea")
_LANDMARKS = ("header", "nav", "main", "aside", "footer")
_BUTTON_TYPES = ("submit", "button", "reset")
_WORD_WITH_A_DIGIT = re.compile(r"(?<![\w-])(?=[\w-]*?\d)[\w-]+")
_FIXED_ADDRESS = re.compile(r"(?!#?$|javascript:)\D+")


class _Control(NamedTuple):
    place: tuple[str, str, str]
    """The id of the nearest element around it that has one, its kind, and where it or its form leads."""
    names: tuple[str, ...]
    marks: frozenset[tuple[str, str]]
    """What tells which control it is. Two in one place that have a mark in common are the same control."""

    def is_renamed(self, old: "_Control") -> bool:
        return self.place == old.place and not self.marks.isdisjoint(old.marks)


@dataclass
class _Page:
    """What some runs saw at one address, whatever its numbers and its query."""

    seen: dict[object, _Control] = field(default_factory=dict)
    """By their place and names."""
    used: dict[object, _Control] = field(default_factory=dict)
    traits: defaultdict[object, set[object]] = field(default_factory=lambda: defaultdict(set))
    """The values that each trait was seen to have."""
    classes: defaultdict[object, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Those of each text, at each whole address. On another record, a class such as `overdue` may well be data."""


def changed_pages(packed: Sequence[bytes]) -> list[set[str]]:
    """Given some runs' chains, newest first, list for each the pages that have changed since, as `page_of` has them."""
    sites, changed = [_read(unpack(one)) for one in packed], [set[str]()]
    for count, site in enumerate(sites[1:], start=1):
        # What comes and goes among the runs is data, so all older runs are compared with all newer ones.
        found = (
            address
            for address, page in site.items()
            if _has_changed(page, _together(sites[count:], address), _together(sites[:count], address))
        )
        changed.append(changed[-1].union(found))
    return changed[: len(sites)]


def page_of(url: str) -> str:
    """Return an address without what may be data."""
    parts = urlsplit(url)
    return parts.netloc.partition(":")[0] + without_numbers(f"{parts.path}#{parts.fragment.partition('?')[0]}")


def _has_changed(last: _Page, before: _Page, after: _Page) -> bool:
    """Whether a page changed just after the run that saw `last`."""
    gone = [control for key, control in last.used.items() if key not in after.seen]
    new = [control for key, control in after.seen.items() if key not in before.seen]
    classes = [(before.classes[key], after.classes[key]) for key in last.classes]
    return (
        any(control.is_renamed(old) for old in gone for control in new)
        or any(after.traits[key] and after.traits[key].isdisjoint(before.traits[key]) for key in last.traits)
        or any(then - now and now - then for then, now in classes)
    )


def _together(sites: list[dict[str, _Page]], address: str) -> _Page:
    whole = _Page()
    for page in (site[address] for site in sites if address in site):
        whole.seen |= page.seen
        for key, values in page.traits.items():
            whole.traits[key] |= values
        for key, names in page.classes.items():
            whole.classes[key] |= names
    return whole


def _read(chain: Chain) -> dict[str, _Page]:
    from workflow_copilot.browser.dom import parse  # lxml is slow to import, and most replays have no pages.

    site = defaultdict[str, _Page](_Page)
    for page in chain.pages:
        if not page.html or page.url_is_guess:
            continue
        root = parse(page.html)
        found, actions = site[page_of(page.url)], {action.element: action for action in page.actions}
        for element in root.xpath(_CONTROLS):
            action = actions.get(element.get(STAMP))
            if control := _control(element, page.url, action.download if action else ""):
                key = control.place, control.names
                if action:
                    found.used[key] = control
                found.seen[key] = found.used.get(key, control)
        for trait, value in _traits(root, page.url):
            found.traits[trait].add(value)
        for element in root.xpath(f"//*[@class][not(*)][not({RECORD})]"):
            if words := words_of(element) or element.get("name") or element.get("value"):
                found.classes[urlsplit(page.url)[2:], words].update(without_numbers(element.get("class")).split())
    return site


def _traits(root: Any, url: str) -> Iterator[tuple[object, object]]:
    """Yield what a page's template decides and its data does not, each as a key and a value."""
    for element in root.xpath("//*[@id][not(ancestor::tr)]"):
        if element.tag not in ("a", "button", *_FIELD_TAGS):  # Those often turn into text where they cannot be used.
            yield ("tag", urlsplit(url)[2:], element.get("id")), element.tag
            # Another record may get another tag, but none decides what is a landmark. So any query will do.
            yield ("landmark", element.get("id")), element.tag in _LANDMARKS and element.tag
    for label in root.xpath("//dt | //label | //tr[count(*) = 2][td]/th"):
        for beside in label.xpath("following-sibling::*[1][@id]"):
            yield ("id beside", words_of(label), beside.tag), without_numbers(beside.get("id"))
    for row in root.xpath("//tr[count(th) > 1][not(td)]"):
        headings = tuple(map(words_of, row.xpath("th")))
        yield ("columns", frozenset(headings)), headings


def _control(element: Any, url: str, download: str) -> _Control | None:
    """Describe a control by what a selector might name. None if it belongs to a record, so that its names are data."""
    is_field = element.tag in _FIELD_TAGS and element.get("type") not in _BUTTON_TYPES
    words = _caption(element) if is_field else words_of(element) or element.get("value", "")
    id_, name, label = names = tuple(map(without_numbers, (element.get("id", ""), element.get("name", ""), words)))
    around = without_numbers("".join(element.xpath("ancestor::*[@id][1]/@id")))
    if element.tag == "a":
        link = _Control((around, "link", element.get("href")), names, frozenset({("link", "its address")}))
        return link if _FIXED_ADDRESS.fullmatch(element.get("href")) else None
    if element.xpath(RECORD):
        return None
    form = next(element.iterancestors("form"), None)
    sent_to = "" if form is None else page_of(urljoin(url, element.get("formaction") or form.get("action", "")))
    marks = {"label": label}
    if is_field and element.get("type") not in ("radio", "checkbox"):
        marks |= {"id": id_, "name": name}
    elif not is_field:
        marks |= {"download": download.rpartition(".")[2], "request": _request(element, form, sent_to == page_of(url))}
    place = around, "field" if is_field else "button", sent_to
    return _Control(place, names, frozenset((kind, mark) for kind, mark in marks.items() if mark))


def _request(button: Any, form: Any, is_to_its_page: bool) -> str:
    """Describe what a button sends, or return "" if that says nothing of what it does."""
    if form is None or button.get("type") in ("button", "reset"):
        return ""
    if is_to_its_page and not form.xpath(".//input[not(@type='hidden' or @type='submit')] | .//select"):
        return ""
    fields = set(map(without_numbers, form.xpath(".//*[self::input or self::select]/@name")))
    return repr((button.get("name") and (button.get("name"), button.get("value")), sorted(fields)))


def _caption(field: Any) -> str:
    labels = field.xpath("//label[@for=$id]", id=field.get("id")) if field.get("id") else []
    return words_of(labels[0]) if labels else str(field.get("aria-label") or field.get("placeholder") or "")


def words_of(element: Any) -> str:
    return " ".join("".join(element.itertext()).split())


def without_numbers(text: str) -> str:
    return _WORD_WITH_A_DIGIT.sub("0", text)
