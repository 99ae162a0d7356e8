"""Parses a recorded page with lxml, and finds its elements with no browser. Only workers should parse a page."""

from typing import Any

from cssselect import HTMLTranslator, SelectorError
from lxml import etree

from workflow_copilot.browser.chain import STAMP

Element = Any


def parse(page_html: str) -> Element:
    """Return a page's root. It is an empty one if the page has no element."""
    root = etree.HTML(page_html.encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    return etree.Element("html") if root is None else root


def by_stamp(root: Element, stamp: str) -> Element:
    """Return the one element that has a stamp, or None."""
    found = root.xpath(f"//*[@{STAMP}=$stamp]", stamp=stamp) if stamp.isprintable() else []
    return found[0] if len(found) == 1 else None


def text_of(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())


def select(root: Element, selector: str) -> list[Element]:
    """Find elements by a CSS selector. Raises ValueError if it is not one."""
    try:
        return list(root.xpath(HTMLTranslator().css_to_xpath(selector)))
    except (SelectorError, etree.XPathError) as error:
        raise ValueError(str(error)) from None
