"""A run's page as a list of its visible elements, one a line."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import Any

_UNSEEN = frozenset({"script", "style", "template", "noscript", "svg"})
_CONTROLS = frozenset({"a", "button", "input", "select", "textarea", "option", "form", "iframe", "dialog"})
# As prefixes, so "on" stands for every event handler. Skyvern adds unique_id, which no selector can rely on.
_NOISE = ("style", "srcset", "unique_id", "on")


def element_lines(page: str) -> list[str]:
    """`page` is HTML, Skyvern's tree of elements as JSON, or plain text."""
    if page.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            if lines := list(_from_tree(json.loads(page))):
                return lines
    parser = _Elements()
    try:
        parser.feed(page)  # close() would take quadratic time over a page of unfinished tags.
    except AssertionError:  # How the parser refuses a malformed <![ section.
        return _text_lines(page)
    return parser.lines + ([] if parser.unseen else _text_lines(parser.rawdata))


def _text_lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _tag(name: str, attributes: Iterable[tuple[str, Any]]) -> str:
    shown = {key: value for key, value in attributes if not key.startswith(_NOISE)}
    if shown.get("type") in ("password", "hidden"):
        shown.pop("value", None)
    pairs = (key if value in (None, "") else f'{key}="{" ".join(str(value).split())}"' for key, value in shown.items())
    return f"<{' '.join([name, *pairs])}>"


def _from_tree(node: object) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _from_tree(item)
    elif isinstance(node, dict) and "tagName" in node:
        name, text, attributes = str(node["tagName"]), str(node.get("text") or ""), node.get("attributes")
        if text or name in _CONTROLS or node.get("interactable"):
            options = f" {json.dumps(node['options'], ensure_ascii=False)}" if node.get("options") else ""
            line = _tag(name, attributes.items() if isinstance(attributes, dict) else ()) + " ".join(text.split())
            yield (line + options).encode(errors="replace").decode()
        yield from _from_tree(node.get("children"))


class _Elements(HTMLParser):
    """Keeps controls, elements that can be told by an id or a label, and text with the tag before it."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self.unseen = ""
        """The element whose content is being passed over."""
        self._tag = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.unseen or tag in _UNSEEN:
            self.unseen = self.unseen or tag
            return
        self._tag = _tag(tag, attrs)
        if tag in _CONTROLS or any(key in ("id", "role", "alt", "aria-label") for key, _ in attrs):
            self.lines.append(self._tag)

    def handle_endtag(self, tag: str) -> None:
        self._tag = ""
        if tag == self.unseen:
            self.unseen = ""

    def handle_data(self, data: str) -> None:
        if self.unseen or not (lines := _text_lines(data)):
            return
        if self.lines and self.lines[-1] is self._tag:
            self.lines.pop()
        self.lines += [self._tag + lines[0], *lines[1:]]
        self._tag = ""
