"""How a document is laid out: the extent of each entry with its comments, and the habits for new text."""

import re
from dataclasses import dataclass
from typing import Any

from .source import Source
from .tree import COLLECTION, Map, Seq, Span

_BLANKS_AND_COMMENTS = re.compile(r"(?>(?:\s+|#[^\r\n]*)*)")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*+\s*+)*")
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]*")


@dataclass(slots=True)
class Entry:
    """One key and value, or one list item, as written."""

    key: Any
    value: Any
    span: Span
    hidden: bool = False
    gap: int = 0
    """Where the text between the previous entry and this one starts."""
    start: int = 0
    """The key or dash, or the comment lines directly above a dash: those belong to the item."""
    after_indicator: int = 0
    """Just past the colon or dash."""
    end: int = 0
    """In block style the end of the entry's last line, and in flow style the end of its value."""


class Layout:
    def __init__(self, source: Source) -> None:
        self.text = text = source.text
        self._entries: dict[int, list[Entry]] = {}
        line_break = re.search(r"\r\n?|\n", text)
        self.newline = line_break[0] if line_break else "\n"
        nested = re.search(r"^( *)(?![\s#-])[^\n]*[:{\[]\r?\n\1( +|\t)[^\s#-]", text, re.MULTILINE)
        self.indent = nested[2] if nested and (nested[2] != "\t" or source.is_json) else "  "
        self.space = "" if source.is_json and re.match(r'\s*\{"\w*":\S', text) else " "
        """What follows a comma or colon in flow style."""
        listed = re.search(r"^( *)\w+:\r?\n\1( *)- ", text, re.MULTILINE)
        self.list_indent = len(listed[2] if listed else self.indent)

    def entries(self, node: Map | Seq) -> list[Entry]:
        if id(node) not in self._entries:
            self._entries[id(node)] = self._measure(node)
        return self._entries[id(node)]

    def line_start(self, offset: int) -> int:
        return self.text.rfind(self.newline[-1], 0, offset) + 1

    def line_end(self, offset: int) -> int:
        return _end(_REST_OF_LINE, self.text, offset)

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset)

    def content_start(self, span: Span) -> int:
        """Where a value starts, past its anchor and tag."""
        return min(_end(_PROPERTIES, self.text, span.start), span.end)

    def header_end(self, span: Span) -> int:
        """The end of a block scalar's indicators."""
        return _end(_BLOCK_HEADER, self.text, self.content_start(span))

    def value_end(self, value: Any, span: Span) -> int:
        """The end of a value's own text. The span of a block scalar also takes in the blank lines after it."""
        if span.style == COLLECTION and not value.flow:
            return self._block_end(value)
        if span.style not in ("|", ">"):
            return span.end
        written = self.text[span.start : span.end]
        if "+" in self.text[span.start : self.header_end(span)]:
            return span.start + len(written.removesuffix("\n").removesuffix("\r"))
        return self.line_end(span.start + len(written.rstrip(" \r\n")))

    def _block_end(self, node: Map | Seq) -> int:
        """The end of its last entry, if it can be without measuring the others."""
        if isinstance(node, Map) and node.hidden:
            return self.entries(node)[-1].end
        last = -1 if isinstance(node, Seq) else next(reversed(node.spans))
        return self.line_end(self.value_end(node[last], Span(*node.spans[last])))

    def _measure(self, node: Map | Seq) -> list[Entry]:
        if isinstance(node, Seq):
            entries = [Entry(index, node[index], Span(*span)) for index, span in enumerate(node.spans)]
        else:
            entries = [Entry(key, node[key], Span(*span)) for key, span in node.spans.items()]
            entries += [Entry(key, value, Span(*span), hidden=True) for key, value, span in node.hidden]
            entries.sort(key=lambda entry: entry.span.key_start)
        position = node.start + node.flow
        for entry in entries:
            entry.gap = position
            entry.start = entry.span.key_start if node.flow else self._next_token(position)
            entry.end = self.value_end(entry.value, entry.span)
            if isinstance(node, Map):
                colon = self._next_token(entry.span.key_end)
                entry.after_indicator = colon + 1 if self.text.startswith(":", colon) else entry.span.key_end
            elif node.flow:
                entry.after_indicator = entry.start
            else:
                entry.after_indicator = entry.start + 1
                entry.start = self._comments_above(entry.start, 0 if entry is entries[0] else position)
            position = entry.end = entry.end if node.flow else self.line_end(entry.end)
        return entries

    def _next_token(self, offset: int) -> int:
        return _end(_BLANKS_AND_COMMENTS, self.text, offset)

    def _comments_above(self, dash: int, floor: int) -> int:
        line = self.line_start(dash)
        margin = self.text[line:dash]
        while line > floor and not margin.strip():
            above = self.line_start(line - 1)
            if above < floor or not self.text.startswith(margin + "#", above):
                break
            line = above
        return line + len(margin)


def _end(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset
