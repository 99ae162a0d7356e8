"""Lists the pieces of a workflow's text, which are its scalars and comments, each with the fields that hold it.

This is the text as it is written, not as Skyvern reads it: repeated keys and further documents are part of it.
"""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import yaml

from ..document.offsets import REST_OF_LINE, end_of
from ..document.source import SURROGATE_ESCAPE, Source
from ..document.tree import ALIAS, COLLECTION, MERGE, Map, RawSpan, Seq, merged_maps
from ..format.schema import Role, fields_with
from ..limits import DEPTH_CEILING
from .names import NO_OUTER_KEYS, OuterKeys, holds_secret, may_hold_secret, may_name_a_key
from .patterns import with_clues
from .search import Search
from .shapes import generated_words, looks_generated, looks_issued

MAX_NODES = 1_000_000

_FIELDS = fields_with(Role.NONE)
_DESCRIBES_DATA = fields_with(Role.DESCRIBES_DATA)
_OWNERS = {("blocks",): ("block", "label"), ("loop_blocks",): ("block", "label"), ("parameters",): ("parameter", "key")}
# A block with one of these may hold a secret too: headers, an exported cookie (which has a domain), comments, and
# escapes or aliases that stand for any word.
_HINTS = Search(["eaders", "EADERS", "domain", "#", "\\", "*", "&"])
_PLAIN_KEY = re.compile(r"[a-z_]+\Z")  # Such a key is no secret itself.
_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s+|\Z)(?:#.*\s+)*)*")
_LINE_COMMENT = re.compile(r"[ \t]*#[^\r\n]*")
_COMMENTS = re.compile(r"#[^\r\n\x85\u2028\u2029]*+(?>(?:\s++#[^\r\n\x85\u2028\u2029]*+)*)")


class Location(NamedTuple):
    """Names a field of a workflow in a way that does not change when blocks are added or moved."""

    kind: str  # "block", "parameter", "settings" or "comment"
    owner: str = ""  # The label or key.
    path: tuple[str, ...] = ()  # Keys only: the items of a list share a location.

    def __str__(self) -> str:
        if self.kind == "comment":
            return "a comment"
        return ".".join(self.path) + (f" of {self.kind} {json.dumps(self.owner)}" if self.owner else "")


COMMENT = Location("comment")
_LONG_LISTS = (Location("settings", "", ("blocks",)), Location("settings", "", ("cases",)))
"""A workflow's blocks and a cases file's cases. Most of them show no sign of a secret, and need no visit."""


@dataclass
class Piece:
    """One scalar of the text, or one run of comment lines."""

    start: int
    end: int
    value: str
    style: str | None = None  # "" if plain, else its quote or | or >. None for comments.
    locations: list[Location] = field(default_factory=list)  # Several, if aliases lead to it.
    path: tuple[Any, ...] = ()  # Keys and indexes from the top of the document.
    secret_name: str = ""  # Its field's name, if the keys around it say that it is a secret.


class _Parent(NamedTuple):
    """A mapping or a list that is being visited, and its place in the workflow."""

    path: tuple[Any, ...]
    location: Location
    mapping: Mapping[Any, Any]  # For a list, the mapping that holds it...
    list_key: str  # ...and its key there.
    outer: OuterKeys


_Scalar = tuple[str, RawSpan, _Parent, Any]
"""A scalar's text, span, parent and key, which is `_IS_KEY` if it is a key itself. Bare tuples are cheap to make."""
_IS_KEY = object()


class Pieces:
    """The scalars and comments of one text. For speed, `Piece` objects are built only for the values asked for."""

    def __init__(
        self,
        text: str,
        documents: list[tuple[Any, RawSpan]],
        anchors: Mapping[str | None, RawSpan],
        max_nodes: float,
        only_suspects: bool = False,
    ) -> None:
        self.text = text
        self.skipped: list[str] = []
        """With `only_suspects`, this has the text of each block that was left out as having no sign of a secret."""
        self._only_suspects = only_suspects
        self._anchors = anchors
        self._scalars: list[_Scalar] = []
        self._nodes_left = max_nodes
        for root, span in documents:
            top = Seq([root])
            top.spans = [span]
            self._visit(top, _Parent((), Location("settings"), {}, "", NO_OUTER_KEYS))
        self._secret_names = self._find_secret_names()

    @classmethod
    def of_source(cls, source: Source, *, only_suspects: bool = False) -> "Pieces":
        """List the pieces of a parsed text. With `only_suspects`, skip blocks that show no sign of a secret."""
        return cls(source.text, [(source.root, source.span)], source.anchored_scalars, math.inf, only_suspects)

    @classmethod
    def of_text(cls, text: str) -> "Pieces | None":
        """List the pieces of a text that has no byte order mark, or return None if it does not parse."""
        try:
            return cls(text, _read_documents(text), {}, MAX_NODES)
        except (yaml.YAMLError, ValueError, RecursionError):
            return None

    @cached_property
    def values(self) -> list[str]:
        """List the distinct values of the scalars."""
        return list({scalar[0] for scalar in self._scalars})

    def named_values(self) -> set[str]:
        """Return the values of the scalars that their keys mark as secrets."""
        return {value for value, _ in self._secret_names.values()}

    def all(self) -> list[Piece]:
        return sorted(self.scalars(set(self.values)) + self.comments, key=lambda piece: piece.start)

    def scalars(self, values: Collection[str]) -> list[Piece]:
        """Return the pieces of the scalars that have one of these values."""
        pieces: dict[tuple[int, int], Piece] = {}
        for value, span, parent, key in [scalar for scalar in self._scalars if scalar[0] in values] if values else ():
            where = span[2], span[3]
            if where not in pieces:
                path = parent.path if key is _IS_KEY else (*parent.path, key)
                pieces[where] = Piece(*where, value, span[4], [], path[1:])
            kind, owner, keys = parent.location
            pieces[where].locations.append(Location(kind, owner, (*keys, key) if type(key) is str else keys))
        for where, piece in pieces.items():
            piece.secret_name = self._secret_names[where][1] if where in self._secret_names else ""
            if self.text.startswith(("&", "!"), piece.start, piece.end):
                self._skip_tag_and_anchor(piece)
        return list(pieces.values())

    @cached_property
    def comments(self) -> list[Piece]:
        if "#" not in self.text:
            return []
        with_hash = self.scalars({value for value in self.values if "#" in value})
        bodies = sorted((_body_start(self.text, piece), piece.end) for piece in with_hash)
        comments, position = [], 0
        for start, end in [*bodies, (len(self.text), len(self.text))]:
            for found in _COMMENTS.finditer(self.text, position, start):
                comments.append(Piece(*found.span(), found[0], None, [COMMENT]))
            position = end
        return comments

    def _skip_tag_and_anchor(self, piece: Piece) -> None:
        """Move a piece's start past its YAML tag or anchor, unless that is really an unquoted secret like !s3cret."""
        value_start = end_of(_PROPERTIES, self.text, piece.start, piece.end)
        properties = self.text[piece.start : value_start]
        is_value = looks_generated(properties) or not (piece.value or properties.startswith("!!"))
        if piece.secret_name and len(piece.locations) == 1 and piece.style == "" and is_value:
            piece.value = self.text[piece.start : piece.end]
        else:
            piece.start = value_start

    def _visit(self, node: Map | Seq, parent: _Parent) -> None:
        self._nodes_left -= len(node.spans) + 1
        if self._nodes_left < 0 or len(parent.path) > DEPTH_CEILING + 1:
            raise ValueError("aliases expand too far")
        entries: list[tuple[Any, Any, RawSpan]]
        if isinstance(node, Seq):
            entries = list(zip(range(len(node)), node, node.spans, strict=True))
            if self._only_suspects and parent.location in _LONG_LISTS:
                entries = self._suspects(entries)
        else:
            entries = [(key, node[key], span) for key, span in node.spans.items()]
            if node.extra or not node.spans.keys() <= _FIELDS:
                entries = self._visit_keys(entries + node.extra, parent)
        for key, value, span in entries:
            if type(value) is Map or type(value) is Seq:
                self._visit(value, self._child(parent, key, value))
                continue
            if span[4] == ALIAS:
                span = self._anchors[span[5]]
            self._scalars.append((value if type(value) is str else self._written(span), span, parent, key))

    def _suspects(self, blocks: list[tuple[Any, Any, RawSpan]]) -> list[tuple[Any, Any, RawSpan]]:
        texts = [self.text[span[2] : span[3]] for _, _, span in blocks]
        suspects = with_clues([text.replace("parameter_keys", "") for text in texts]) | _HINTS.among(texts)
        self.skipped += [text for index, text in enumerate(texts) if index not in suspects]
        return [block for index, block in enumerate(blocks) if index in suspects or type(block[1]) is not Map]

    def _visit_keys(self, entries: list[tuple[Any, Any, RawSpan]], parent: _Parent) -> list[tuple[Any, Any, RawSpan]]:
        """Record a mapping's unusual keys as scalars, as one may be a secret. Return its entries in text order."""
        self._nodes_left -= len(entries)
        result = []
        for key, value, span in sorted(entries, key=lambda entry: entry[2][0]):
            if key is not MERGE:
                start = end_of(_PROPERTIES, self.text, span[0], span[1])
                first = self.text[start : min(start + 1, span[1])]
                key_span = (start, start, start, span[1], first if first in "'\"|>" else "", None)
                key = key if type(key) is str else self._written(key_span)
                if not _PLAIN_KEY.match(key) and first not in "*{[":
                    self._scalars.append((key, key_span, parent, _IS_KEY))
            result.append((key, value, span))
        return result

    def _child(self, parent: _Parent, key: Any, node: Map | Seq) -> _Parent:
        path, location = (*parent.path, key), parent.location
        if key is MERGE or parent.list_key == "<<":
            return _Parent(parent.path, location, parent.mapping, "<<" if type(node) is Seq else "", parent.outer)
        if type(key) is str and key != "workflow_definition":
            location = Location(location.kind, location.owner, (*location.path, key))
        name = key if type(key) is str else parent.list_key
        if isinstance(node, Seq):
            return _Parent(path, location, parent.mapping, name, parent.outer)
        if type(key) is int and location.path in _OWNERS:
            kind, name_field = _OWNERS[location.path]
            return _Parent(path, Location(kind, self._name(node, name_field)), node, "", NO_OUTER_KEYS)
        return _Parent(path, location, node, "", parent.outer.inside(parent.mapping, name))

    def _name(self, node: Map, key: str) -> str:
        name = node.get(key)
        if isinstance(name, str):
            return name
        return self._written(node.spans[key]) if key in node.spans and not isinstance(name, (Map, Seq)) else ""

    def _written(self, span: RawSpan) -> str:
        """Return the source text of a scalar that was parsed as a number, a boolean or null."""
        return self.text[end_of(_PROPERTIES, self.text, span[2], span[3]) : span[3]].strip("'\"")

    def _find_secret_names(self) -> dict[tuple[int, int], tuple[str, str]]:
        """Find the scalars in fields that are named like secrets, as {(start, end): (value, field name)}."""
        keys = {key for key in {scalar[3] for scalar in self._scalars} if type(key) is not str or may_hold_secret(key)}
        found: dict[tuple[int, int], tuple[str, str]] = {}
        last_end = 0
        candidates = [s for s in self._scalars if s[3] in keys or s[2].outer != NO_OUTER_KEYS]
        for value, span, parent, key in sorted(candidates, key=lambda scalar: scalar[1][2]):
            name = key if type(key) is str else parent.list_key
            if (*parent.location.path, name)[0] in _DESCRIBES_DATA and not looks_generated(value[:500]):
                continue
            if key is _IS_KEY:
                name = self._name_for_key(value, span, parent, last_end)
            elif not parent.outer.secret_name.lower().startswith("cookie"):  # Cookies are masked whole.
                readings = (value, *self._words_outside_value(value, span))
                name = name if any(holds_secret(parent.mapping, name, each, parent.outer) for each in readings) else ""
            if name:
                found.setdefault((span[2], span[3]), (value, name))
                last_end = span[3]
        return found

    def _words_outside_value(self, value: str, span: RawSpan) -> list[str]:
        """Return the random-looking words on a scalar's line that YAML took for a tag, an anchor or a comment."""
        written = self.text[span[2] : end_of(_LINE_COMMENT, self.text, span[3], span[3] + 200)]
        return [word[0] for word in generated_words(written[:500]) if word[0] not in value]

    def _name_for_key(self, key: str, span: RawSpan, parent: _Parent, last_secret_end: int) -> str:
        """If a mapping key is really an unquoted secret, return the name of that secret's field, and else "".

        YAML reads s3cret as a key both in `password: {s3cret}` and in `{password: ab,s3cret}`.
        """
        has_value = bool(parent.mapping.get(key))
        if parent.outer.secret_name and (looks_generated(key) or (looks_issued(key) and not has_value)):
            return parent.outer.secret_name
        if may_name_a_key(parent.outer.key_name) and looks_generated(key):
            return parent.outer.key_name
        is_cut_off = span[2] - last_secret_end <= 2 and self.text[last_secret_end : span[2]].startswith(",")
        return "secret" if is_cut_off and not has_value else ""


def _body_start(text: str, piece: Piece) -> int:
    return end_of(REST_OF_LINE, text, piece.start, piece.end) if piece.style in ("|", ">") else piece.start


_NOT_SPACE = re.compile(r"\S")
# One character of a scalar's value, as each style writes it.
_CHARACTER = {
    "'": re.compile(r"''|\S"),
    '"': re.compile(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|x..|u.{4}|U.{8}|[\s\S])|\S"),
}


def source_spans(text: str, piece: Piece, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Convert spans of a piece's value to spans of the text, past its quotes, escapes and indentation.

    YAML folds only white space, so the other characters of the value and of the text line up one to one.
    """
    start = _body_start(text, piece) + (piece.style in _CHARACTER)
    if text.startswith(piece.value, start) and piece.style not in _CHARACTER:
        return [(start + low, start + high) for low, high in spans]
    characters = _CHARACTER.get(piece.style or "", _NOT_SPACE).finditer(text, start, piece.end)
    written = [match.span() for match in characters if not _is_escaped_space(match[0])]
    offsets = [match.start() for match in _NOT_SPACE.finditer(piece.value)]
    return [
        (written[bisect_right(offsets, low - 1)][0], written[bisect_right(offsets, high - 1) - 1][1])
        for low, high in spans
    ]


def _is_escaped_space(written: str) -> bool:
    if len(written) < 2 or written[0] != "\\":
        return False
    return (
        chr(int(written[2:].partition("\\")[0], 16)).isspace() if written[1] in "xuU" else written[1] not in '0abe"/\\'
    )


def _read_documents(text: str) -> list[tuple[Any, RawSpan]]:
    """Parse YAML that `Source` may refuse, such as several documents, unknown tags or a template as a key.

    Each document comes as `Source` would give it, but with every scalar as text. Raises YAMLError or ValueError.
    """
    try:
        nodes = list(yaml.compose_all(text, yaml.CBaseLoader))
    except yaml.YAMLError:
        if not SURROGATE_ESCAPE.search(text):
            raise
        # JSON writes an emoji as two escapes, which the parser refuses. These stand-ins are as long.
        nodes = list(yaml.compose_all(SURROGATE_ESCAPE.sub(r"\\uE", text), yaml.CBaseLoader))
    read: dict[int, tuple[Any, RawSpan]] = {}

    def visit(node: yaml.Node, depth: int) -> tuple[Any, RawSpan]:
        if depth > DEPTH_CEILING:
            raise ValueError("nested too deeply")
        if id(node) not in read:
            start, end = node.start_mark.index, node.end_mark.index
            value: Any
            if isinstance(node, yaml.ScalarNode):
                value, style = node.value, node.style or ""
                if style == '"' and not value.isascii() and SURROGATE_ESCAPE.search(text, start, end):
                    value = json.loads(text[start:end])
            elif isinstance(node, yaml.SequenceNode):
                value, style = _list([visit(item, depth + 1) for item in node.value]), COLLECTION
            else:
                entries = [(visit(key, depth + 1), visit(item, depth + 1)) for key, item in node.value]
                value, style = _mapping(entries), COLLECTION
            read[id(node)] = value, (start, start, start, end, style, None)
        return read[id(node)]

    return [visit(node, 0) for node in nodes]


def _list(items: list[tuple[Any, RawSpan]]) -> Seq:
    result = Seq(value for value, _ in items)
    result.spans = [span for _, span in items]
    return result


def _mapping(entries: list[tuple[tuple[Any, RawSpan], tuple[Any, RawSpan]]]) -> Map:
    result = Map()
    result.spans, result.extra = {}, []
    for (key, key_span), (value, value_span) in entries:
        span = (key_span[2], key_span[3], *value_span[2:])
        if not isinstance(key, str):  # What is in it belongs to the field, as what is merged does.
            result.extra += [(MERGE, key, key_span), ("?", value, span)]
        elif key == "<<" and not key_span[4]:
            result.extra.append((MERGE, value, span))
            for other in merged_maps(value):
                result.update(other | result if isinstance(other, dict) else {})
        else:
            if key in result.spans:
                result.extra.append((key, result[key], result.spans[key]))
            result[key], result.spans[key] = value, span
    return result
