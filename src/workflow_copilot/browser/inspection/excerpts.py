"""Searches a recorded page for a text, and writes short excerpts of its HTML. Workers run this, with no browser."""

import html
import re
from collections import Counter
from collections.abc import Iterator

from workflow_copilot.browser.chain import STAMP
from workflow_copilot.browser.dom import Element, text_of
from workflow_copilot.text import clip

AROUND_CHARS = 1000

_UNSEEN = ("script", "style", "template", "noscript")
_MOST = {"tr": 3, "li": 3, "article": 3, "option": 20}
"""How many children with such a tag an excerpt shows."""
_EMPTY = ("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr")
_NOISE = (STAMP, "unique_was", "style", "srcset", "data-v-", "_ngcontent")
_SPACE = re.compile(r"\s+")


def with_text(root: Element, text: str) -> list[Element]:
    """Find the innermost elements that have some text, in any letter case, as their content or in an attribute."""
    wanted = " ".join(text.lower().split())
    holders = {one for one in root.iter("*") if wanted in text_of(one).lower()}
    return [
        element
        for element in root.iter("*")
        if element.tag not in _UNSEEN
        if (element in holders and holders.isdisjoint(element))
        or any(wanted in value.lower() for _, value in _attributes(element))
    ]


def path_to(element: Element) -> str:
    """Name an element's ancestors, and itself, as in `div#content > table.list > tbody > tr`."""

    def name(one: Element) -> str:
        classes = "".join(f".{word}" for word in one.get("class", "").split()[:2])
        return clip(one.tag + (f"#{one.get('id')}" if one.get("id") else classes), 80)

    return " > ".join(map(name, reversed([element, *element.iterancestors()][:10])))


def around(element: Element) -> str:
    """Write the HTML of an element with as much of its surroundings as is short, such as its row or its label."""
    shown = excerpt(element, AROUND_CHARS)
    for ancestor in list(element.iterancestors())[:3]:
        wider = excerpt(ancestor, AROUND_CHARS + 1)
        if len(wider) > AROUND_CHARS or shown not in wider:
            break
        shown = wider
    return shown


def excerpt(element: Element, chars: int) -> str:
    """Write an element's HTML on one line, without scripts, styles, drawings and most of what repeats."""
    written = ""
    for piece in _pieces(element, 0):
        written += _SPACE.sub(" ", piece)
        if len(written) > chars:
            break
    return clip(written, chars)


def _pieces(element: Element, depth: int) -> Iterator[str]:
    attributes = "".join(f' {name}="{html.escape(clip(value, 200))}"' for name, value in _attributes(element))
    yield f"<{element.tag}{attributes}>"
    if element.tag in _EMPTY:
        return
    if element.tag != "svg" and depth < 100:
        yield html.escape(element.text or "", quote=False)
        counts: Counter[str] = Counter()
        for child in element:
            counts[child.tag] += 1
            if child.tag in _MOST and counts[child.tag] > _MOST[child.tag]:
                continue
            if isinstance(child.tag, str) and child.tag not in _UNSEEN:
                yield from _pieces(child, depth + 1)
            yield html.escape(child.tail or "", quote=False)
        yield "".join(f"<!-- {counts[tag] - most} more {tag} -->" for tag, most in _MOST.items() if counts[tag] > most)
    yield f"</{element.tag}>"


def _attributes(element: Element) -> list[tuple[str, str]]:
    if element.tag == "svg":
        return [(name, value) for name, value in element.items() if name in ("id", "class", "aria-label")]
    return [(name, value) for name, value in element.items() if not name.startswith(_NOISE)]
