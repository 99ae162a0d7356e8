"""Helps `splice` rewrite a text: finds where its entries begin and end, and pairs them with the changed data."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from .offsets import LINE_END, REST_OF_LINE, end_of
from .scalars import can_be_plain
from .source import Source
from .tree import ALIAS, COLLECTION, MERGE, Map, Seq, Span, merged_maps, same

_BLANKS_AND_COMMENTS = re.compile(r"(?>(?:\s+|#[^\r\n]*)*)")
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*+\s*+)*")
_BLOCK_HEADER = re.compile(r"[|>][-+0-9]*")


@dataclass(slots=True)
class Entry:
    """One key with its value, or one list item, as it is written in the old text."""

    key: Any
    value: Any
    span: Span
    extra: bool = False
    gap: int = 0
    """The blanks and comments between the previous entry and this one start here."""
    start: int = 0
    """The entry starts at its key or dash. Comment lines directly above a dash count as a part of the item."""
    after_indicator: int = 0
    """This offset is just past the colon or dash."""
    end: int = 0
    """The entry ends with its last line in block style, and with its value in flow style."""


class Layout:
    """Finds the offsets of a document's entries, and detects its line endings and indentation for new text to match."""

    def __init__(self, source: Source) -> None:
        self.text = text = source.text
        self._entries: dict[int, list[Entry]] = {}
        line_break = LINE_END.search(text)
        self.newline = line_break[0] if line_break else "\n"
        nested = re.search(r"^( *)(?![\s#-])[^\n]*[:{\[]\r?\n\1( +|\t)[^\s#-]", text, re.MULTILINE)
        self.indent = nested[2] if nested and (nested[2] != "\t" or source.is_json) else "  "
        self.space = "" if source.is_json and re.match(r'\s*\{"\w*":\S', text) else " "
        """This follows a comma or a colon in flow style. Compact JSON has nothing there."""
        listed = re.search(r"^( *)\w+:\r?\n\1( *)- ", text, re.MULTILINE)
        self.list_indent = len(listed[2] if listed else self.indent)

    def entries(self, node: Map | Seq) -> list[Entry]:
        if id(node) not in self._entries:
            self._entries[id(node)] = self._measure(node)
        return self._entries[id(node)]

    def line_start(self, offset: int) -> int:
        return self.text.rfind(self.newline[-1], 0, offset) + 1

    def line_end(self, offset: int) -> int:
        return end_of(REST_OF_LINE, self.text, offset)

    def column(self, offset: int) -> int:
        return offset - self.line_start(offset)

    def content_start(self, span: Span) -> int:
        """Return where a value starts, past its anchor and tag."""
        return min(end_of(_PROPERTIES, self.text, span.start), span.end)

    def header_end(self, span: Span) -> int:
        """Return where a block scalar's header, such as `|-`, ends."""
        return end_of(_BLOCK_HEADER, self.text, self.content_start(span))

    def value_end(self, value: Any, span: Span) -> int:
        """Return where a value's own text ends, without the blank lines that a block scalar's span includes."""
        if span.style == COLLECTION and not value.flow:
            return self._block_end(value)
        if span.style not in ("|", ">"):
            return span.end
        written = self.text[span.start : span.end]
        if "+" in self.text[span.start : self.header_end(span)]:
            return span.start + len(written.removesuffix("\n").removesuffix("\r"))
        return self.line_end(span.start + len(written.rstrip(" \r\n")))

    def _block_end(self, node: Map | Seq) -> int:
        """Return where an indented mapping or list ends, looking only at its last entry if possible."""
        if isinstance(node, Map) and node.extra:
            return self.entries(node)[-1].end
        last = -1 if isinstance(node, Seq) else next(reversed(node.spans))
        return self.line_end(self.value_end(node[last], Span(*node.spans[last])))

    def _measure(self, node: Map | Seq) -> list[Entry]:
        if isinstance(node, Seq):
            entries = [Entry(index, node[index], Span(*span)) for index, span in enumerate(node.spans)]
        else:
            entries = [Entry(key, node[key], Span(*span)) for key, span in node.spans.items()]
            entries += [Entry(key, value, Span(*span), extra=True) for key, value, span in node.extra]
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
        return end_of(_BLANKS_AND_COMMENTS, self.text, offset)

    def _comments_above(self, dash: int, floor: int) -> int:
        """Return where the comment lines directly above a dash start, no earlier than `floor`."""
        line = self.line_start(dash)
        margin = self.text[line:dash]
        while line > floor and not margin.strip():
            above = self.line_start(line - 1)
            if above < floor or not self.text.startswith(margin + "#", above):
                break
            line = above
        return line + len(margin)


@dataclass(slots=True)
class Item:
    """A mapping entry or list item to write. `was` is the same entry in the old text, perhaps in another list."""

    key: Any
    value: Any
    was: Entry | None = None
    moved_from: Seq | None = None


NO_KEY = object()
_KEY_ANCHOR = re.compile(r"(?:!\S*\s+)?(?P<sign>[&*])(?P<name>[\w-]+)")


class Matcher:
    """Pairs the entries of changed data with those of the old text, and tracks the anchors that were written."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.anchors: dict[str | None, Any] = {}
        """This gives the new value of each anchor that has been written so far."""

    def items(self, old: Map | Seq | None, new: Any) -> list[Item]:
        """Return the entries to write for the collection `new`, each paired with its entry in `old` if it has one."""
        if isinstance(old, Map):
            return self.map_items(old, new)
        if isinstance(new, dict):
            return [Item(key, value) for key, value in new.items()]
        items = [Item(NO_KEY, value) for value in new]
        entries = self.layout.entries(old) if old else []
        for item in items:
            if home := getattr(item.value, "home", None):
                item.was = self.layout.entries(home[0])[home[1]]
                item.moved_from = None if home[0] is old else home[0]
        # Scalars have no identity, nor has anything in a list that was set whole: match by value, then by order.
        loose = [item for item in items if not item.was and not (isinstance(new, Seq) and is_collection(item.value))]
        claimed = {id(item.was) for item in items}
        spare = [e for e in entries if id(e) not in claimed and not (isinstance(new, Seq) and is_collection(e.value))]
        by_value = defaultdict[str, deque[Entry]](deque)
        for entry in spare if loose else ():
            by_value[repr(entry.value)].append(entry)
        for item in loose:
            if equal := by_value.get(repr(item.value)):
                item.was = equal.popleft()
                claimed.add(id(item.was))
        unclaimed = (entry for entry in spare if id(entry) not in claimed)
        for item, entry in zip((item for item in loose if not item.was), unclaimed, strict=False):
            item.was = entry
        return items

    def map_items(self, old: Map, new: dict[Any, Any]) -> list[Item]:
        entries = self.layout.entries(old)
        merges = {id(entry): self.merge_value(entry) for entry in entries if entry.key is MERGE}
        inherited = _inherited(list(merges.values()), new)
        added = defaultdict[Any, list[Item]](list)
        previous = NO_KEY
        for key, value in new.items():
            if key in old.spans:
                previous = key
            elif not (inherited and key in inherited and same(inherited[key], value)):
                added[previous].append(Item(key, value))
        items = added[NO_KEY]
        for entry in entries:
            if entry.key is MERGE:
                items += [Item(MERGE, merges[id(entry)], entry)] if inherited is not None else []
            elif entry.key in new:
                items.append(Item(entry.key, entry.value if entry.extra else new[entry.key], entry))
                items += [] if entry.extra else added.get(entry.key, [])
        return items

    def keep_key(self, entry: Entry) -> bool:
        """Tell whether a key's old text can be reused, as an alias to a changed anchor cannot. Record its anchor."""
        found = _KEY_ANCHOR.match(self.layout.text, entry.span.key_start, entry.span.key_end)
        if found and found["sign"] == "&":
            self.anchors[found["name"]] = entry.key
        return not found or self.stands_for(found["name"], entry.key)

    def stands_for(self, anchor: str | None, value: Any) -> bool:
        return anchor in self.anchors and same(self.anchors[anchor], value)

    def merge_value(self, entry: Entry) -> Any:
        """Return the mapping, or list of them, that a `<<` merge key will bring in once the new text is written."""
        if entry.span.style == ALIAS:
            return self.anchors.get(entry.span.anchor)
        if isinstance(entry.value, Seq):
            return [self.merge_value(part) for part in self.layout.entries(entry.value)]
        return entry.value

    def changed_words(self, old: Any, new: Any, span: Span) -> list[tuple[int, int, str]] | None:
        """Return word-for-word replacements that turn the scalar at `span` into `new`, or None if more has changed.

        Replacing single words lets a rename keep the string's line folding and escapes.
        """
        if not (isinstance(old, str) and isinstance(new, str)):
            return None
        before, after = re.split(r"([A-Za-z0-9_]+)", old), re.split(r"([A-Za-z0-9_]+)", new)
        if before[::2] != after[::2] or not (span.style or can_be_plain(new.replace("\n", " "), flow=False)):
            return None
        start = self.layout.content_start(span)
        if span.style in ("|", ">"):
            start = self.layout.line_end(start)
        pattern = r"\\(?:x..|u....|U........|.)|([A-Za-z0-9_]+)" if span.style == '"' else r"([A-Za-z0-9_]+)"
        written = [match for match in re.compile(pattern).finditer(self.layout.text, start, span.end) if match[1]]
        if [match[1] for match in written] != before[1::2]:
            return None
        return [(*match.span(), word) for match, word in zip(written, after[1::2], strict=True) if match[1] != word]


def _inherited(merges: list[Any], wanted: dict[Any, Any]) -> dict[Any, Any] | None:
    """Return the entries that a mapping's `<<` merge keys bring in, or None if the merge keys must be dropped.

    They must be dropped if their anchor is gone, or if they bring a key that `wanted` lacks.
    """
    result: dict[Any, Any] = {}
    for merge in merges:
        for other in reversed(merged_maps(merge)):
            if not isinstance(other, dict) or not other.keys() <= wanted.keys():
                return None
            result.update(other)
    return result


def is_collection(value: Any) -> bool:
    return isinstance(value, (dict, list))
