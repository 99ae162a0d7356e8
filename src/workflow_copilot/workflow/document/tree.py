"""Defines the dict and the list that remember where they were written, and the operations on such data.

`Map` and `Seq` are a dict and a list, so code reads them as ordinary data and asks for positions only when it has
something to report. To change a document, make an `editable_copy`, change that, and hand it to `splice.rewrite`.
"""

from typing import Any, NamedTuple

ALIAS = "*"
COLLECTION = "c"
_COLLECTIONS = (dict, list)
_ABSENT = object()


class Span(NamedTuple):
    """The place of one entry in the text, as offsets in code points. A list item's key is an empty span."""

    key_start: int
    key_end: int
    start: int
    """The value starts here, with its anchor and tag."""
    end: int
    style: str
    """This is "" for a plain scalar, the quote or block indicator of any other scalar, ALIAS or COLLECTION."""
    anchor: str | None
    """The value defines this anchor, or names it if the value is an alias."""


# The reader stores bare tuples, which are several times cheaper to make.
RawSpan = tuple[int, int, int, int, str, str | None]
_STYLE = Span._fields.index("style")


class Map(dict[Any, Any]):
    """A mapping that was read from a text, with the place of each entry."""

    __slots__ = ("extra", "flow", "home", "origin", "spans", "start")
    start: int
    """This is the offset of the opening brace, or of the first key."""
    flow: bool
    spans: dict[Any, RawSpan]
    """Each key that is written in this mapping has its span here. Keys that come from a merge have none."""
    extra: list[tuple[Any, Any, RawSpan]]
    """These entries are written but are not keys of the result: merges, and keys that are repeated later."""
    origin: "Map | None"
    """An editable copy points here to the mapping that it was copied from."""
    home: "tuple[Seq, int] | None"
    """An editable copy of a list item points here to the list and the index that it was read from."""


class Seq(list[Any]):
    """A list that was read from a text, with the place of each item. Its attributes mean what those of `Map` do."""

    __slots__ = ("flow", "home", "origin", "spans", "start")
    start: int
    flow: bool
    spans: list[RawSpan]
    origin: "Seq | None"
    home: "tuple[Seq, int] | None"


class _MergeKey:
    def __repr__(self) -> str:
        return "<<"


MERGE = _MergeKey()


def merged_maps(value: Any) -> list[Any]:
    """Return the value of a `<<` merge key as a list of mappings, in order of precedence."""
    return value if isinstance(value, list) else [value]


def span_of(container: Any, key: Any) -> Span | None:
    """Return where an entry was written, following merges, or None if it was not read from a text."""
    if isinstance(container, Seq):
        if type(key) is not int or key >= len(container):
            return None
        home = getattr(container[key], "home", None)
        spans, index = (home[0].spans, home[1]) if home else (container.spans, key)
        return Span(*spans[index]) if index < len(spans) else None
    todo = [container]
    while todo:
        current = todo.pop()
        if isinstance(current, Map):
            if key in current.spans:
                return Span(*current.spans[key])
            for name, value, _ in current.extra:
                if name is MERGE:
                    todo += [other for other in reversed(merged_maps(value)) if key in other]
    return None


def editable_copy(value: Any, aliased: bool = False) -> Any:
    """Make a deep copy that can be changed, and then written into the original text by `splice.rewrite`.

    Each mapping and list of the copy points to its original, unless an alias or a merge key brought it in.
    """
    copy: Map | Seq
    if isinstance(value, Map):
        copy = Map(value)
        copy.spans, copy.extra, copy.origin = value.spans, value.extra, None if aliased else value
        for key, item in value.items():
            if type(item) is Map or type(item) is Seq:
                copy[key] = editable_copy(item, aliased or key not in value.spans or value.spans[key][_STYLE] == ALIAS)
    elif isinstance(value, Seq):
        copy = Seq(value)
        copy.spans, copy.origin = value.spans, None if aliased else value
        for index, item in enumerate(value):
            if type(item) is Map or type(item) is Seq:
                copy[index] = editable_copy(item, aliased or value.spans[index][_STYLE] == ALIAS)
                copy[index].home = None if aliased else (value, index)
    else:
        return value
    copy.start, copy.flow, copy.home = value.start, value.flow, None
    return copy


def plain(value: Any) -> Any:
    """Deep-copy data into ordinary dicts and lists, which have no positions."""
    if isinstance(value, dict):
        return {key: plain(item) if isinstance(item, _COLLECTIONS) else item for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value


def same(one: Any, other: Any) -> bool:
    """Compare data strictly: 1, 1.0 and true all differ, and NaN equals itself."""
    if one is other:
        return True
    if type(one) is str:
        return type(other) is str and one == other
    if isinstance(one, dict):
        if not isinstance(other, dict) or len(one) != len(other):
            return False
        for key, item in one.items():
            twin = other.get(key, _ABSENT)
            # Most values are texts, and a call for each would double the time.
            if not (item == twin if type(item) is type(twin) is str else same(item, twin)):
                return False
        return True
    if isinstance(one, list):
        return isinstance(other, list) and len(one) == len(other) and all(map(same, one, other))
    return type(one) is type(other) and (one == other or (one != one and other != other))


def put(mapping: dict[Any, Any], key: Any, value: Any, *, after: Any) -> None:
    """Set a key of a mapping. A new key is inserted after the key `after`, or first if there is no such key."""
    if key in mapping:
        mapping[key] = value
        return
    entries = list(mapping.items())
    entries.insert(list(mapping).index(after) + 1 if after in mapping else 0, (key, value))
    mapping.clear()
    mapping.update(entries)


def rename_key(mapping: dict[Any, Any], old: Any, new: Any) -> None:
    put(mapping, new, mapping[old], after=old)
    del mapping[old]


def index_of(items: list[Any], item: Any) -> int:
    """Find an item in a list by identity, since two blocks may well be equal."""
    return list(map(id, items)).index(id(item))
