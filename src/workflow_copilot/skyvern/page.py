"""Reads a web page, from HTML or Skyvern's tree of elements, as a list of its visible elements, one a line.

Alerts and form controls are also listed apart, so that they can be shown even when a long page is cut.
"""

import contextlib
import html
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import Any

from workflow_copilot.text import clip, one_line
from workflow_copilot.workflow.secrets.names import is_password_field

NOTICE_LINES = 40
"""The most lines of one alert or dialog that are kept when a page is cut."""
MAX_TITLE_CHARS = 500

_UNSEEN = frozenset({"script", "style", "template", "noscript", "svg"})
_FIELDS = frozenset({"form", "label", "input", "select", "textarea", "button"})
_CONTROLS = (_FIELDS - {"label"}) | {"a", "option", "iframe", "dialog"}
_EMPTY = frozenset({"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"})
_ENDED_BY_THE_NEXT = frozenset({"p", "li", "option", "tr", "td", "th", "dt", "dd"})
# As prefixes, so "on" stands for every event handler. Skyvern adds unique_id, which no selector can rely on.
_NOISE = ("style", "srcset", "unique_id", "on")
_NOTICE_NAME = re.compile("error|invalid|alert|warning|danger|toast|snackbar|flash|modal|dialog|popup|validation", re.I)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_TITLE = re.compile(r"<title\b[^<>]{0,500}>([^<]*)", re.I)


@dataclass(frozen=True)
class Page:
    """The visible elements of a page, one a line."""

    lines: list[str]
    notices: list[str] = field(default_factory=list)
    """The lines of its alerts, dialogs and form errors. Short ones come first, so that no banner crowds them out."""
    fields: list[str] = field(default_factory=list)
    """The lines of its forms' labels and controls."""


def read(page: str) -> Page:
    """Read a page that is given as HTML, as Skyvern's tree of elements in JSON, or as plain text."""
    if page.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            if (found := _from_tree(json.loads(page), _Lines()).page()).lines:
                return found
    parser = _Elements()
    try:
        parser.feed(page)  # close() would take quadratic time over a page of unfinished tags.
    except AssertionError:  # How the parser refuses a malformed <![ section.
        return Page(_text_lines(page))
    return parser.page()


def title_of(page_html: str) -> str:
    found = _TITLE.search(page_html.partition("<body")[0])  # An icon in the body can have a title too.
    return one_line(html.unescape(found[1]).strip(), MAX_TITLE_CHARS) if found else ""


def shorten(page: str, chars: int) -> str:
    """Return the page if it fits in `chars`, or else HTML with only its alerts, dialogs and first lines."""
    if len(page) <= chars:
        return page
    whole = read(page)
    notices = "\n".join(fit((html.escape(clip(line, 2000), quote=False) for line in whole.notices), chars // 2))
    start = f'<div role="alert">{notices}</div>\n' if notices else ""
    return clip(start + "\n".join(html.escape(line, quote=False) for line in whole.lines), chars)


def fit(lines: Iterable[str], chars: int) -> list[str]:
    """Return as many of the first lines as fit in `chars`."""
    kept = []
    for line in lines:
        if (chars := chars - len(line) - 1) < 0:
            break
        kept.append(line)
    return kept


def element_line(node: Mapping[str, Any]) -> str:
    """Render one element of Skyvern's tree, without its children."""
    options = f" {json.dumps(node['options'], ensure_ascii=False)}" if node.get("options") else ""
    line = _tag(str(node.get("tagName")), attributes_of(node)) + " ".join(str(node.get("text") or "").split())
    return (line + options).encode(errors="replace").decode()


def attributes_of(node: Mapping[str, Any]) -> Mapping[str, Any]:
    attributes = node.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _text_lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _tag(name: str, attributes: Mapping[str, Any]) -> str:
    shown = {key: value for key, value in attributes.items() if not key.startswith(_NOISE)}
    if "value" in shown and (shown.get("type") == "hidden" or is_password_field(shown)):
        del shown["value"]
    pairs = (key if value in (None, "") else f'{key}="{" ".join(str(value).split())}"' for key, value in shown.items())
    return f"<{' '.join([name, *pairs])}>"


def _is_notice(name: str, attributes: Mapping[str, Any]) -> bool:
    said = {key: str(value).lower() for key, value in attributes.items()}
    if name in ("html", "body") or said.get("aria-hidden") == "true":
        return False
    return (
        name == "dialog"
        or said.get("role") in ("alert", "alertdialog", "dialog", "status")
        or said.get("aria-live") in ("assertive", "polite")
        or "true" in (said.get("aria-invalid"), said.get("aria-modal"))
        or bool(_NOTICE_NAME.search(f"{said.get('class')} {said.get('id')}"))
    )


@dataclass
class _Lines:
    """The lines of a page that is being read, and which ranges of them are notices and form fields."""

    lines: list[str] = field(default_factory=list)
    notices: list[range] = field(default_factory=list)
    fields: list[range] = field(default_factory=list)

    def end_element(self, name: str, is_notice: bool, start: int) -> None:
        """Record whether the element that just ended is a notice or a form field. Its lines begin at `start`."""
        if is_notice:  # A control's error message is usually the line after it.
            self.notices.append(range(start, len(self.lines) + (name in ("input", "select", "textarea"))))
        if name in _FIELDS:
            self.fields.append(range(start, len(self.lines))[:1])

    def page(self) -> Page:
        notices = (index for notice in sorted(self.notices, key=len) for index in notice[:NOTICE_LINES])
        fields = sorted(index for one in self.fields for index in one)
        return Page(self.lines, self._lines_at(notices), self._lines_at(fields))

    def _lines_at(self, indexes: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(self.lines[index] for index in indexes if index < len(self.lines)))


def _from_tree(node: object, found: _Lines) -> _Lines:
    if isinstance(node, list):
        for item in node:
            _from_tree(item, found)
    elif isinstance(node, dict) and "tagName" in node:
        name, start = str(node["tagName"]), len(found.lines)
        if node.get("text") or name in _CONTROLS or node.get("interactable"):
            found.lines.append(element_line(node))
        _from_tree(node.get("children"), found)
        found.end_element(name, _is_notice(name, attributes_of(node)), start)
    return found


@dataclass(frozen=True)
class _Open:
    """An HTML element whose end tag has not been read yet."""

    name: str
    start: int
    is_notice: bool
    is_unseen: bool


class _Elements(HTMLParser):
    """An HTML parser that emits a line for each visible control, labelled element and piece of text."""

    def __init__(self) -> None:
        super().__init__()
        self._found = _Lines()
        self._open = [_Open("", 0, is_notice=False, is_unseen=False)]
        self._open_names: Counter[str] = Counter()
        self._tag = ""

    def page(self) -> Page:
        if not self._open[-1].is_unseen:
            self._found.lines += _text_lines(self.rawdata)
        while self._open[1:]:
            self._close()
        return self._found.page()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _ENDED_BY_THE_NEXT and self._open[-1].name == tag:
            self._close()
        attributes = dict(attrs)
        is_hidden = "hidden" in attributes or bool(_HIDING_STYLE.search(attributes.get("style") or ""))
        is_unseen = self._open[-1].is_unseen or tag in _UNSEEN or (is_hidden and tag not in ("html", "body"))
        self._open.append(_Open(tag, len(self._found.lines), _is_notice(tag, attributes), is_unseen))
        self._open_names[tag] += 1
        if not is_unseen:
            self._tag = _tag(tag, attributes)
            if tag in _CONTROLS or attributes.keys() & {"id", "role", "alt", "aria-label"}:
                self._found.lines.append(self._tag)
        if tag in _EMPTY:
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        self._tag = ""
        if self._open_names[tag]:
            while self._close() != tag:
                pass

    def handle_data(self, data: str) -> None:
        if self._open[-1].is_unseen or not (lines := _text_lines(data)):
            return
        if self._found.lines and self._found.lines[-1] is self._tag:
            self._found.lines.pop()
        self._found.lines += [self._tag + lines[0], *lines[1:]]
        self._tag = ""

    def _close(self) -> str:
        element = self._open.pop()
        self._open_names[element.name] -= 1
        if not element.is_unseen:
            self._found.end_element(element.name, element.is_notice, element.start)
        return element.name
