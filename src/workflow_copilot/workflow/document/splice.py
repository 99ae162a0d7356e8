"""Writes changed data back into the text that it came from, and keeps every byte that need not change.

Dumping the data afresh would lose the author's comments, quotes and layout. So edits and repairs change an editable
copy of the data, in which each mapping and list still points to the one that it was copied from. The writer walks that
copy beside the original. It copies the old text of whatever is equal, shifting it sideways if it has moved to another
depth, and writes the rest in the style of its neighbours.

YAML has too many layouts for the writer to be trusted with all of them. So its output is read again and compared with
the data. If they differ, it tries a safer strategy that changes more of the text, and if none works it raises an error.
It never returns a wrong document.
"""

import re
from collections import deque
from enum import Enum, auto
from itertools import pairwise
from typing import Any

from .layout import NO_KEY, Entry, Item, Layout, Matcher, is_collection
from .offsets import EditedText, end_of
from .scalars import literal_block, write_scalar
from .source import Source, SourceError
from .tree import ALIAS, COLLECTION, Map, Seq, Span, same


class SpliceError(ValueError):
    """The change cannot be written into this text."""


class _Strategy(Enum):
    """Ways to write `|` and `>` scalars, whose value can depend on the lines after them. Least invasive first."""

    COPY = auto()
    END_LAST_LINE = auto()
    """Add the text's missing final newline. If a block scalar ends the text, make it `|-` to keep its value."""
    QUOTE = auto()
    """Turn the block scalars that could swallow a following comment or blank line into quoted strings."""


def rewrite(source: Source, data: Any) -> tuple[Source, EditedText]:
    """Write `data`, an editable copy of the source's data, into the source's text.

    Returns the new document, and the mapping from its offsets to the old ones. Raises SpliceError if the change cannot
    be written, and SourceError if the result is past a limit.
    """
    for strategy in _Strategy:
        edited = _Writer(source, strategy).document(data)
        try:
            result = type(source)(source.bom + edited.text, source.limits)
        except SourceError as error:
            if error.rule == "limit-exceeded":
                raise
        else:
            if same(result.root, data):
                return result, edited
    raise SpliceError("the change cannot be written into this text without changing something else")


def dump(data: Any) -> str:
    """Write data as a new YAML document in block style."""
    return _Writer(Source(""), _Strategy.COPY).document(data).text


class _Writer:
    """One attempt to write data into a text, with one strategy."""

    def __init__(self, source: Source, strategy: _Strategy) -> None:
        self.source, self.text, self.strategy = source, source.text, strategy
        self.layout = Layout(source)
        self.out = EditedText(source.text)
        self.matcher = Matcher(self.layout)
        self.shift = 0
        """Text that is copied now moves this many columns to the right."""

    def document(self, data: Any) -> EditedText:
        root, span = self.source.root, self.source.span
        if span.style != COLLECTION:
            comments = self.text if root is None and span.start == span.end else ""
            self.out.add(comments + (self.layout.newline if comments[-1:] not in ("", "\n") else ""))
            self.block(None, data, 0)
            self.out.add(self.layout.newline)
            return self.out
        # If the old top has become a part of the new one, the new one is written afresh around it.
        wrapped = isinstance(data, dict) and any(getattr(item, "origin", None) is root for item in data.values())
        end = self.layout.value_end(root, span)
        if root.flow or not data:
            self.copy(0, root.start)
            self.flow(
                root if root.flow and not wrapped else None, data, "" if "\n" in self.text[root.start : end] else None
            )
        else:
            self.copy(0, self.layout.entries(root)[0].start)
            self.block(None if wrapped else root, data, self.layout.column(root.start))
        self.copy(end, len(self.text))
        if end == len(self.text) and self.strategy is not _Strategy.COPY:
            self.out.add(self.layout.newline)
        return self.out

    def copy(self, start: int, end: int) -> None:
        """Copy a span of the old text, and indent each of its later lines by `shift`."""
        if self.shift:
            for match in re.compile(r"\n( *)(?=[^\r\n]|\Z)").finditer(self.text, start, end):
                if match.end() == end and self.text[end : end + 1] in ("\r", "\n"):
                    break
                self.out.copy(start, match.start(1))
                self.out.add(" " * (len(match[1]) + self.shift))
                start = match.end()
        self.out.copy(start, end)

    def new_line(self, margin: str) -> None:
        self.out.add(self.layout.newline + margin)

    # Block style

    def block(self, old: Map | Seq | None, new: Any, column: int) -> None:
        """Write a mapping or list in indented style. The caller indents the first line and ends the last."""
        outer_shift, margin = self.shift, " " * column
        entries = self.layout.entries(old) if old else []
        self.shift = shift = column - self.layout.column(old.start) if old else outer_shift
        items = self.matcher.items(old, new)
        kept = {id(item.was) for item in items} if entries else ()
        spaced = isinstance(old, Seq) and len(old) > 1 and all(self.gap(e).count("\n") > 1 for e in entries[1:])
        # A comment between entries stays when the entry after it goes.
        orphaned = deque(entry for entry in entries if id(entry) not in kept and "#" in self.gap(entry))
        for index, item in enumerate(items):
            own = item.was if item.was and not item.moved_from else None
            started = index > 0
            while own and orphaned and orphaned[0].start < own.start:
                self.comments(orphaned.popleft(), started)
                started = True
            if own and own is not entries[0] and started:
                self.copy(own.gap, own.start)
            elif own and "#" in self.gap(own):
                self.comments(own, started)
                self.new_line(margin)
            elif started:
                self.out.add(self.layout.newline if spaced else "")
                self.new_line(margin)
            if item.was and not (item.moved_from and item.moved_from.flow) and self.matcher.keep_key(item.was):
                self.shift = column - self.layout.column(item.moved_from.start) if item.moved_from else shift
                self.block_entry(item.was, item, column)
                self.shift = shift
            else:
                self.out.add("-" if item.key is NO_KEY else self.key(item.key, flow=False) + ":")
                self.block_value(item, column, neighbour=old[0] if isinstance(old, Seq) else None)
        for entry in orphaned:
            self.comments(entry, started=True)
        self.shift = outer_shift

    def gap(self, entry: Entry) -> str:
        return self.text[entry.gap : entry.start]

    def comments(self, entry: Entry, started: bool) -> None:
        """Copy the comments that stood before an entry. `started` says that something is already on this line."""
        gap = self.gap(entry)
        self.copy(entry.gap + (0 if started else gap.index("#")), entry.gap + len(gap.rstrip()))

    def block_entry(self, was: Entry, item: Item, column: int) -> None:
        """Write an entry of an indented mapping or list that was in the old text, copying what has not changed."""
        old, new, span = was.value, item.value, was.span
        is_block = span.style == COLLECTION and not old.flow
        is_block_scalar = span.style in ("|", ">")
        if self.is_untouched(old, new):
            self.copy(was.start, was.end)
        elif is_block and _same_kind(old, new) and new:
            self.copy(was.start, self.layout.entries(old)[0].start)
            self.block(old, new, self.layout.column(old.start) + self.shift)
        elif span.style == COLLECTION and old.flow and _same_kind(old, new) and (old or not _is_nested(new)):
            self.copy(was.start, old.start)
            self.flow(old, new, None)
            self.copy(span.end, was.end)
        elif item.key is not NO_KEY and was.after_indicator == span.key_end and new is not None:  # A lone `? key`.
            self.copy(was.start, was.end)
            self.new_line(" " * column + ":")
            self.block_value(item, column)
        elif not self.keep_leaf(was, new):
            # The comment on the entry's first line stays on that line.
            if is_block:
                between = self.text[was.after_indicator : self.layout.entries(old)[0].start]
                comment = found[0] if (found := re.search(r"[ \t]+#[^\r\n]*", between)) else ""
            else:
                start = self.layout.header_end(span) if is_block_scalar else span.end
                comment = self.text[start : self.layout.line_end(start)]
                comment = comment if comment.strip() or span.start < span.end else ""
            on_same_line = (
                not is_block and span.start < span.end and "\n" not in self.text[was.after_indicator : span.start]
            )
            self.copy(was.start, max(span.start - 1, was.after_indicator) if on_same_line else was.after_indicator)
            anchor = f" &{span.anchor}" if span.anchor and span.style != ALIAS else ""
            self.out.add(anchor)
            self.block_value(item, column, span.style, comment, own_line=bool(anchor or comment))
        if span.anchor and span.style != ALIAS:
            self.matcher.anchors[span.anchor] = new

    def is_untouched(self, old: Any, new: Any) -> bool:
        """Tell whether a collection is unchanged, so its text can be copied. Never if the document has anchors."""
        is_own_copy = is_collection(old) and getattr(new, "origin", None) is old
        return is_own_copy and self.strategy is _Strategy.COPY and not self.source.has_anchors and same(old, new)

    def block_value(
        self, item: Item, column: int, style: str = "", comment: str = "", own_line: bool = False, neighbour: Any = None
    ) -> None:
        """Write a value afresh, straight after its colon or dash. A list item gets the style of its `neighbour`."""
        value, in_list = item.value, item.key is NO_KEY
        origin = getattr(value, "origin", None)
        step = len(self.layout.indent)
        neighbour = neighbour if isinstance(neighbour, Map) else None
        if is_collection(value) and value and not getattr(origin or neighbour, "flow", False):
            if in_list:
                inner = max(column + 2, self.layout.column(neighbour.start) + self.shift if neighbour else 0)
            else:
                inner = column + (self.layout.list_indent if isinstance(value, list) else step)
            on_next_line = own_line or not in_list
            self.out.add(comment + self.layout.newline + " " * inner if on_next_line else " " * (inner - column - 1))
            self.block(origin or None, value, inner)
            return
        as_block = (
            isinstance(value, str) and self.strategy is not _Strategy.QUOTE and ("\n" in value or style in ("|", ">"))
        )
        if as_block and (block := literal_block(value)):
            self.out.add(f" {block[0]}{comment}")
            for line in block[1]:
                self.new_line(" " * (column + step) + line if line else "")
            return
        self.out.add(" ")
        if is_collection(value):
            self.flow(origin if origin and origin.flow else None, value, None)
        else:
            self.out.add(write_scalar(value, style=style))
        self.out.add(comment)

    # Flow style, which includes JSON

    def flow(self, old: Map | Seq | None, new: Any, margin: str | None) -> None:
        """Write a `{...}` or `[...]`. `margin` is this line's indentation, or None to keep new entries on this line."""
        opener, closer = "{}" if isinstance(new, dict) else "[]"
        entries = self.layout.entries(old) if old and self.text[old.start] == opener else []
        if old and not entries and same(old, new):  # A lone pair in a list, without braces.
            pair = self.layout.entries(old)[0]
            self.copy(old.start, pair.start)
            self.flow_entry(Item(pair.key, pair.value, pair), None)
            return
        items = self.matcher.items(old if entries else None, new)
        if old is not None and not old and not items:
            self.copy(old.start, self.closer(old.start + 1) + 1)
            return
        if not entries or not items:
            spread = margin is not None and bool(items)
            inner = f"{margin}{self.layout.indent}" if spread else None
            self.out.add(opener)
            for index, item in enumerate(items):
                self.out.add(
                    ("," if index else "")
                    + (f"{self.layout.newline}{inner}" if spread else self.layout.space * bool(index))
                )
                self.flow_entry(item, inner)
            self.out.add(f"{self.layout.newline}{margin}{closer}" if spread else closer)
            return
        last, close = entries[-1], self.closer(entries[-1].end)
        closing = self.text[last.end : close]
        following = {id(entry): after for entry, after in pairwise(entries)}
        usual = self.gap(entries[min(1, len(entries) - 1)])
        inner = self.margin(usual) if "\n" in usual else None
        separator = f",{self.layout.newline}{inner}" if inner is not None else "," + self.layout.space
        self.copy(entries[0].gap - 1, entries[0].start)
        # A comment after an entry stays with that entry, so each takes along the gap that follows it.
        for item in items:
            self.flow_entry(item, inner)
            after = following.get(id(item.was))
            if item is not items[-1]:
                if after:
                    self.copy(after.gap, after.start)
                elif item.was is last and "#" in closing:
                    self.out.add("" if "," in closing.partition("#")[0] else ",")
                    self.copy(last.end, last.end + len(closing.rstrip()))
                    self.new_line(inner or self.margin(closing))
                else:
                    self.out.add(separator)
            elif after and "#" in self.gap(after):
                self.comments(after, started=True)
                self.new_line(self.margin(closing if "\n" in closing else self.gap(after)))
            elif item.was is not last and "#" in closing:
                self.new_line(self.margin(closing))
            else:
                self.copy(last.end, close)
        self.out.copy(close, close + 1)

    def closer(self, offset: int) -> int:
        """Return the offset of the closing bracket that follows `offset`, past commas, blanks and comments."""
        return end_of(re.compile(r"(?>(?:[\s,:]+|#[^\r\n]*)*)"), self.text, offset)

    def margin(self, gap: str) -> str:
        """Return the indentation at the end of the text between two entries, adjusted by `shift`."""
        margin = re.sub(r"\S", " ", gap.rpartition("\n")[2])
        return margin + " " * self.shift if self.shift >= 0 else margin[: self.shift]

    def flow_entry(self, item: Item, margin: str | None) -> None:
        was, new, outer_shift = item.was, item.value, self.shift
        if was is None or (item.moved_from and not item.moved_from.flow) or not self.matcher.keep_key(was):
            self.out.add("" if item.key is NO_KEY else f"{self.key(item.key, flow=True)}:{self.layout.space}")
            self.flow_value(new, margin, "", getattr(new, "origin", None))
            return
        old, span = was.value, was.span
        if item.moved_from and margin is not None:
            self.shift = len(margin) - self.layout.column(was.start)
        if span.style == COLLECTION and _same_kind(old, new):
            self.copy(was.start, old.start)
            self.flow(old, new, margin)
        elif not self.keep_leaf(was, new):
            self.copy(was.start, span.start if span.start < span.end else was.after_indicator)
            if span.start == span.end:
                self.out.add(": " if was.after_indicator == span.key_end else " ")
            self.out.add(f"&{span.anchor} " if span.anchor and span.style != ALIAS else "")
            self.flow_value(new, margin, span.style, None)
        if span.anchor and span.style != ALIAS:
            self.matcher.anchors[span.anchor] = new
        self.shift = outer_shift

    def flow_value(self, value: Any, margin: str | None, style: str, origin: Map | Seq | None) -> None:
        if not is_collection(value):
            self.out.add(write_scalar(value, flow=True, style=style, as_json=self.source.is_json))
        elif origin is not None and origin is self.source.root and origin.flow:
            outer_shift, self.shift = self.shift, len(margin or "")
            self.flow(origin, value, margin)
            self.shift = outer_shift
        else:
            self.flow(None, value, margin)

    # Scalars and aliases

    def key(self, key: Any, flow: bool) -> str:
        return write_scalar(key, flow=flow, as_json=self.source.is_json)

    def keep_leaf(self, was: Entry, new: Any) -> bool:
        """Copy an entry whose value is a scalar or an alias, with single words replaced if need be.

        Returns False, having written nothing, if that cannot give the new value.
        """
        span = was.span
        if span.style == COLLECTION or (span.style in ("|", ">") and self.is_fragile(span)):
            return False
        words: list[tuple[int, int, str]] | None = []
        if span.style == ALIAS:
            words = [] if self.matcher.stands_for(span.anchor, new) else None
        elif not same(was.value, new):
            words = self.matcher.changed_words(was.value, new, span)
        if words is None:
            return False
        if self.strategy is _Strategy.END_LAST_LINE and span.style in ("|", ">") and span.end == len(self.text):
            words = [*self.drop_line_end(span, new), *words]
        position = was.start
        for start, end, word in words:
            self.copy(position, start)
            self.out.add(word)
            position = end
        self.copy(position, was.end)
        return True

    def drop_line_end(self, span: Span, value: str) -> list[tuple[int, int, str]]:
        """Return the change of a `|` header to `|-`, so that a newline added after the scalar is not part of it."""
        start, end = self.layout.content_start(span), self.layout.header_end(span)
        return [] if value.endswith("\n") else [(start, end, re.sub("[-+]", "", self.text[start:end]) + "-")]

    def is_fragile(self, span: Span) -> bool:
        """Tell whether the QUOTE strategy must quote this block scalar, which could absorb the lines after it."""
        if self.strategy is not _Strategy.QUOTE:
            return False
        written = self.text[span.start : span.end]
        return "+" in self.text[span.start : self.layout.header_end(span)] or not re.search(
            r"\S[ \t]*\r?\n[\r\n]*$", written
        )


def _same_kind(old: Any, new: Any) -> bool:
    return isinstance(new, dict if isinstance(old, dict) else list)


def _is_nested(value: Any) -> bool:
    """Tell whether a collection is too much for one line: a mapping with entries, or a list of collections."""
    return bool(value) and (isinstance(value, dict) or any(map(is_collection, value)))
