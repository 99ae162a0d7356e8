"""Works out which parts of the old text the parts of changed data stand for, so that the splicer can keep them."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from .layout import Entry, Layout
from .scalars import can_be_plain
from .tree import ALIAS, MERGE, Map, Seq, Span, merged_maps, same


@dataclass(slots=True)
class Item:
    """An entry to be written, and the entry that it was, if any. That may lie in another list."""

    key: Any
    value: Any
    was: Entry | None = None
    moved_from: Seq | None = None


NO_KEY = object()
_KEY_ANCHOR = re.compile(r"(?:!\S*\s+)?(?P<sign>[&*])(?P<name>[\w-]+)")


class Matcher:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.anchors: dict[str | None, Any] = {}
        """What each anchor that has been written so far now stands for."""

    def items(self, old: Map | Seq | None, new: Any) -> list[Item]:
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
                items.append(Item(entry.key, entry.value if entry.hidden else new[entry.key], entry))
                items += [] if entry.hidden else added.get(entry.key, [])
        return items

    def keep_key(self, entry: Entry) -> bool:
        """Note the anchor of a key that is to be copied. False for an alias that no longer stands for the key."""
        found = _KEY_ANCHOR.match(self.layout.text, entry.span.key_start, entry.span.key_end)
        if found and found["sign"] == "&":
            self.anchors[found["name"]] = entry.key
        return not found or self.stands_for(found["name"], entry.key)

    def stands_for(self, anchor: str | None, value: Any) -> bool:
        return anchor in self.anchors and same(self.anchors[anchor], value)

    def merge_value(self, entry: Entry) -> Any:
        """What a `<<` entry stands for in the new text."""
        if entry.span.style == ALIAS:
            return self.anchors.get(entry.span.anchor)
        if isinstance(entry.value, Seq):
            return [self.merge_value(part) for part in self.layout.entries(entry.value)]
        return entry.value

    def changed_words(self, old: Any, new: Any, span: Span) -> list[tuple[int, int, str]] | None:
        """Replacements in the written text, if only whole words differ. So a rename keeps folding and escapes."""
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
    """What a mapping's merges bring, or None if they must go, since their anchor is gone or they bring too much."""
    result: dict[Any, Any] = {}
    for merge in merges:
        for other in reversed(merged_maps(merge)):
            if not isinstance(other, dict) or not other.keys() <= wanted.keys():
                return None
            result.update(other)
    return result


def is_collection(value: Any) -> bool:
    return isinstance(value, (dict, list))
