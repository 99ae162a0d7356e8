"""Finds the elements that a Playwright locator may mean on a recorded page, with no browser. This runs in workers.

It may find more than Playwright would, since it knows nothing of what is visible and ignores what it cannot evaluate.
That suits a question about all of them, such as whether each is a link. `playback/` finds the exact one, in Chromium.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lxml import etree

from workflow_copilot.browser.dom import Element, select, text_of
from workflow_copilot.workflow.model.code.page.values import HOLE


class Part(NamedTuple):
    """One call that builds a locator. Its strings have a HOLE for each piece that is not known."""

    method: str
    text: str
    name: str = HOLE
    """Its `name` or its `has_text`."""


Locator = tuple[Part, ...]

BY_SELECTOR = ("locator", "query_selector", "query_selector_all", "wait_for_selector")
_BY_ATTRIBUTE = {"get_by_placeholder": "placeholder", "get_by_title": "title", "get_by_alt_text": "alt"}
_BY_ATTRIBUTE["get_by_test_id"] = "data-testid"
BUILDERS = frozenset({*BY_SELECTOR, *_BY_ATTRIBUTE, "get_by_role", "get_by_text", "get_by_label"})

_TAGS_WITH_ROLE = {
    "link": "a[href], area[href]",
    "button": "button, input[type=submit], input[type=button], input[type=image], input[type=reset]",
    "textbox": "input, textarea",
    "searchbox": "input",
    "spinbutton": "input",
    "checkbox": "input[type=checkbox]",
    "radio": "input[type=radio]",
    "combobox": "select, input[list]",
    "row": "tr",
    "cell": "td",
    "columnheader": "th",
    "rowheader": "th",
    "list": "ul, ol",
    "listitem": "li",
    "navigation": "nav",
    "banner": "header",
    "heading": "h1, h2, h3, h4, h5, h6",
}
_QUOTED = r"""(?:"([^"\\]*)"|'([^'\\]*)')"""
_TEXT_TEST = re.compile(rf":(?:has-text|text|text-is)\({_QUOTED}\)")
_UNKNOWN_VALUE = re.compile(rf"\[([\w-]+)[~|^$*]?=[^\]]*{HOLE}[^\]]*\]|:nth-[\w-]+\([^)]*{HOLE}[^)]*\)|:visible")


def find(root: Element, locator: Locator) -> list[Element]:
    """Find the elements that a locator may mean. It finds none if a part of it cannot be read."""
    found = [root]
    try:
        for part in locator:
            found = _once(element for scope in found for element in _find_part(scope, part))
    except (ValueError, etree.XPathError):
        return []
    return found


def _once(elements: Iterable[Element]) -> list[Element]:
    return list(dict.fromkeys(elements))


def _find_part(scope: Element, part: Part) -> list[Element]:
    if part.method in BY_SELECTOR:
        found = [scope]
        for selector in part.text.split(">>"):
            found = _once(element for outer in found for element in _select(outer, selector.strip()))
        return [element for element in found if _has(text_of(element), part.name)]
    if part.method == "get_by_role":
        if not part.text.isalpha():
            raise ValueError("the role is not known")
        selector = f"[role={part.text}], {_TAGS_WITH_ROLE.get(part.text, part.text)}"
        return [one for one in select(scope, selector) if any(_has(name, part.name) for name in _names(one))]
    if part.method == "get_by_text":
        return _with_text(scope, part.text)
    if part.method == "get_by_label":
        labelled = select(scope, "input, select, textarea, button, [aria-label], [aria-labelledby]")
        return [element for element in labelled if any(_has(label, part.text) for label in _labels(element))]
    name = _BY_ATTRIBUTE[part.method]
    return [element for element in select(scope, f"[{name}]") if _has(element.get(name), part.text)]


def _select(scope: Element, selector: str) -> list[Element]:
    if selector.startswith(("nth=", "visible=")):
        return [scope]
    if selector.startswith(("text=", '"', "'")):
        text = selector.removeprefix("text=")
        return [] if text.startswith("/") else _with_text(scope, text.strip("\"'"))
    if selector.startswith(("xpath=", "/", "..", "(")):
        path = selector.removeprefix("xpath=")
        found = scope.xpath(f".{path}" if path.startswith("//") else path)
        return [element for element in found if etree.iselement(element)] if isinstance(found, list) else []
    css = _UNKNOWN_VALUE.sub(lambda test: f"[{test[1]}]" if test[1] else ":not(html)", selector.removeprefix("css="))
    # Only a test at the end is one of the element itself.
    last = next((test for test in _TEXT_TEST.finditer(css) if test.end() == len(css) and "," not in css), None)
    if HOLE in (css := _TEXT_TEST.sub(":not(html)", css)):
        raise ValueError("the selector is not known")
    wanted = (last[1] or last[2] or "") if last else ""
    return [element for element in select(scope, css) if not wanted or _has(_shown(element), wanted)]


def _with_text(scope: Element, wanted: str) -> list[Element]:
    """Find the smallest elements that show a text."""
    found = [one for one in select(scope, "body *" if scope.tag == "html" else "*") if _has(_shown(one), wanted)]
    parents = {element.getparent() for element in found}
    return [element for element in found if element not in parents and element.tag not in ("script", "style")]


def _shown(element: Element) -> str:
    return str(element.get("value", "")) if element.tag == "input" else text_of(element)


def _names(element: Element) -> Iterator[str]:
    yield _shown(element)
    yield from _labels(element)
    yield from element.xpath("descendant-or-self::*/@*[name()='title' or name()='alt' or name()='aria-label']")
    yield element.get("placeholder", "Submit" if element.get("type") == "submit" and not _shown(element) else "")


def _labels(element: Element) -> Iterator[str]:
    yield element.get("aria-label", "")
    labels = element.xpath("ancestor::label")
    if element.get("id"):
        labels += element.xpath("//label[@for=$id]", id=element.get("id"))
    for name in element.get("aria-labelledby", "").split():
        labels += element.xpath("//*[@id=$id]", id=name)
    yield from map(text_of, labels)


def _has(text: str, wanted: str) -> bool:
    text = " ".join(text.lower().split())
    return all(" ".join(piece.split()) in text for piece in wanted.lower().split(HOLE))
