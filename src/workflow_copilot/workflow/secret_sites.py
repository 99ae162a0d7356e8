"""Where each literal secret stands in a workflow's source, and which fields hold it.

This looks at the text as written, not as Skyvern reads it: comments, keys that are repeated and further documents
can all hold secrets, and so can text that does not parse.
"""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

from .tokens import Token, find_tokens, looks_random, names_a_secret, secrets_named, without_overlaps

MAX_NODES = 1_000_000
MAX_DEPTH = 200

_STRUCTURE = re.compile(r"(?:label|key|block_type|\w*parameter_(?:type|keys?)|\w*_block_label|\w*credential_ids?)\Z")
_DESCRIBES_DATA = frozenset(
    {"error_code_mapping", "data_schema", "json_schema", "export_data_schema", "column_mapping"}
)
_HEADERS = frozenset({"headers", "extra_http_headers", "cdp_connect_headers"})
_SECRET_HEADER = re.compile(r"auth|token|secret|session|signature|(?<!idempotency-)key\Z", re.I)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9]{20,}")  # Tells a stripe_key from a file_key or a sort_key.
_PLAIN_KEY = re.compile(r"[a-z_]+\Z")  # It cannot hold a secret, and passing over these halves the work.
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
_LONE_PROPERTY = re.compile(r"(?:&|!(?!!))\S+")
_BLOCK_HEADER = re.compile(r"[^\r\n]*")
_NOT_SPACE = re.compile(r"\S")
# One character of a scalar's value, as each style writes it.
_CHARACTER = {"'": re.compile(r"''|\S"), '"': re.compile(r"\\(?:x..|u.{4}|U.{8}|[\s\S])|\S")}
_LINE_FIELD = re.compile(
    r"""^[ \t#-]*+["']?(?P<name>[\w-]++)["']?[ \t]*:[ \t]++
        (?:"(?P<double>(?>(?:\\.|[^"\\\n]++)*))"|'(?P<single>(?>(?:''|[^'\n]++)*))'
          |[|>][-+\d]*\s+(?P<block>[^\r\n]*)|["']?(?P<plain>(?>(?:[^ \r\n]++|[ ](?!\#))*)))""",
    re.M | re.X,
)
_OWNER = re.compile(r"""\b(label|key)["']?[ \t]*:[ \t]*["']?([^\r\n,"'}]{1,200})""")
_NEW_ITEM = re.compile(r"^[ \t]*(?:- +\w+:|-? *\{)", re.M)


class Place(NamedTuple):
    """A field, named so that adding and moving things does not change it."""

    kind: str  # "block", "parameter", "settings" or "comment"
    owner: str = ""  # The label or key.
    path: tuple[str, ...] = ()  # Keys only: the items of a list share a place.

    def __str__(self) -> str:
        if self.kind == "comment":
            return "a comment"
        return ".".join(self.path) + (f" of {self.kind} {json.dumps(self.owner)}" if self.owner else "")


COMMENT = Place("comment")


@dataclass
class Piece:
    """A scalar, or a stretch of text outside any."""

    start: int
    end: int
    value: str
    style: str | None = None  # "" if plain, else its quote or | or >. None outside scalars.
    places: list[Place] = field(default_factory=list)  # Several, if aliases lead to it.
    secret_name: str = ""  # Its field's name, if that says that it is a secret.


@dataclass(frozen=True)
class Site:
    start: int
    end: int
    value: str  # The secret, without the source's escapes and indentation.
    name: str
    style: str
    places: list[Place]


def find_sites(text: str, pieces: list[Piece] | None) -> list[Site]:
    """In order. `pieces` is what `read_pieces` made of the text."""
    if pieces is None:
        return _sites_in_unparsed(text)
    found = [_tokens_in(piece) for piece in pieces]
    echoes = Echoes({piece.value[s:e] for piece, tokens in zip(pieces, found, strict=True) for s, e, _ in tokens})
    sites = []
    for piece, tokens in zip(pieces, found, strict=True):
        if tokens := without_overlaps(tokens + ([] if _is_structure(piece) else echoes.find(piece.value))):
            spans = source_spans(text, piece, [(token.start, token.end) for token in tokens])
            for (start, end, name), span in zip(tokens, spans, strict=True):
                sites.append(Site(*span, piece.value[start:end], name, piece.style or "", piece.places))
    return sites


def read_pieces(text: str) -> list[Piece] | None:
    """The scalars and comments in order, or None if the text does not parse."""
    offset = int(text.startswith("\ufeff"))  # The parser would not count it.
    try:
        # JSON writes an emoji as two escapes, which the parser refuses. These stand-ins are as long.
        documents = list(yaml.compose_all(_SURROGATE.sub(r"\\u4e", text[offset:]), yaml.CBaseLoader))
        scalars = _scalars(documents, offset)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    pieces, position = [], 0
    for scalar in [*scalars, Piece(len(text), len(text), "")]:
        if scalar.secret_name and len(scalar.places) == 1 and _LONE_PROPERTY.fullmatch(text, scalar.start, scalar.end):
            scalar.value = text[scalar.start : scalar.end]  # To YAML, an unquoted !s3cret is a tag with no value.
        scalar.start = _end_of(_PROPERTIES, text, scalar.start, scalar.end)
        body = _end_of(_BLOCK_HEADER, text, scalar.start, scalar.end) if scalar.style in ("|", ">") else scalar.start
        if (comment := text.find("#", position, body)) >= 0:
            pieces.append(Piece(comment, body, text[comment:body], None, [COMMENT]))
        pieces.append(scalar)
        position = scalar.end
    return pieces[:-1]


def source_spans(text: str, piece: Piece, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """From spans of a piece's value to spans of the text. Only white space is folded, so the rest lines up."""
    start = piece.start + (piece.style in ("'", '"'))
    if piece.style in ("|", ">"):
        start = _end_of(_BLOCK_HEADER, text, start, piece.end)
    if text.startswith(piece.value, start) and piece.style not in _CHARACTER:
        return [(start + low, start + high) for low, high in spans]
    characters = _CHARACTER.get(piece.style or "", _NOT_SPACE).finditer(text, start, piece.end)
    written = [match.span() for match in characters if not _is_escaped_space(match[0])]
    offsets = [match.start() for match in _NOT_SPACE.finditer(piece.value)]
    return [
        (written[bisect_right(offsets, low - 1)][0], written[bisect_right(offsets, high - 1) - 1][1])
        for low, high in spans
    ]


class Echoes:
    """Finds known secrets again, as whole words, in one pass however many there are."""

    _PREFIX = 6
    _WORD_START = re.compile(r"(?<![^\W_])\S")

    def __init__(self, secrets: set[str]) -> None:
        # A secret such as "admin" or "password" would be found in every other sentence.
        self._secrets = {s for s in secrets if len(s) >= self._PREFIX and (looks_random(s) or len(s) >= 12)}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for secret in self._secrets:
            self._lengths[secret[: self._PREFIX]].add(len(secret))

    def find(self, text: str) -> list[Token]:
        starts = (match.start() for match in self._WORD_START.finditer(text)) if self._secrets else ()
        return [
            Token(start, start + length, "secret")
            for start in starts
            for length in self._lengths.get(text[start : start + self._PREFIX], ())
            if start + length <= len(text)
            and text[start : start + length] in self._secrets
            and not text[start + length : start + length + 1].isalnum()
        ]


def _end_of(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    match = pattern.match(text, start, end)
    return match.end() if match else start


def _is_escaped_space(written: str) -> bool:
    if len(written) < 2 or written[0] != "\\":
        return False
    return chr(int(written[2:], 16)).isspace() if written[1] in "xuU" else written[1] not in '0abe"/\\'


def _scalars(documents: list[yaml.Node], offset: int) -> list[Piece]:
    pieces: dict[int, Piece] = {}
    budget = MAX_NODES

    def visit(node: yaml.Node, place: Place, secret_name: str, depth: int) -> None:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > MAX_DEPTH:
            raise ValueError("aliases expand too far")
        if isinstance(node, yaml.ScalarNode):
            if (piece := pieces.get(id(node))) is None:
                span = (node.start_mark.index + offset, node.end_mark.index + offset)
                piece = pieces[id(node)] = Piece(*span, node.value, node.style or "")
            piece.places.append(place)
            piece.secret_name = piece.secret_name or secret_name
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                visit(item, _owner(item, place), secret_name, depth + 1)
        else:
            for key, value in node.value:
                name = key.value if isinstance(key, yaml.ScalarNode) else "?"
                if not _PLAIN_KEY.match(name):
                    visit(key, place, "", depth + 1)
                inner = place if name in ("<<", "workflow_definition") else Place(*place[:2], (*place.path, name))
                visit(value, inner, _secret_name(node, inner, secret_name), depth + 1)

    for document in documents:
        visit(document, Place("settings"), "", 0)
    return sorted(pieces.values(), key=lambda piece: piece.start)


def _text_of(mapping: yaml.Node, name: str) -> str:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    return next((value.value for key, value in reversed(pairs) if key.value == name and value.id == "scalar"), "")


def _owner(item: yaml.Node, place: Place) -> Place:
    if place.path in (("blocks",), ("loop_blocks",)):
        return Place("block", _text_of(item, "label"))
    if place.path == ("parameters",):
        return Place("parameter", _text_of(item, "key"))
    return place


def _secret_name(mapping: yaml.Node, place: Place, inherited: str) -> str:
    if not place.path or place.path[0] in _DESCRIBES_DATA:
        return ""
    *parents, name = place.path
    if place.kind == "parameter" and place.path == ("default_value",):
        is_id = _text_of(mapping, "workflow_parameter_type") in ("credential_id", "boolean")
        is_key = place.owner.lower().endswith("_key") and _OPAQUE.fullmatch(_text_of(mapping, name))
        return "default_value" if (names_a_secret(place.owner) or is_key) and not is_id else ""
    if names_a_secret(name) or (parents and parents[-1] in _HEADERS and _SECRET_HEADER.search(name)):
        return name
    if name == "value" and names_a_secret(_text_of(mapping, "name") or _text_of(mapping, "key")):
        return name
    return name if inherited.lower().startswith("cookie") else ""


def _is_structure(piece: Piece) -> bool:
    path = piece.places[0].path
    return len(path) == 1 and bool(_STRUCTURE.match(path[0]))


def _tokens_in(piece: Piece) -> list[Token]:
    if piece.style is None:
        return _tokens_in_lines(piece.value)
    named = secrets_named(piece.secret_name, piece.value) if piece.secret_name else []
    if len(piece.value) < 6 or _is_structure(piece):
        return named
    return without_overlaps(named + find_tokens(piece.value, is_code=piece.places[0].path == ("code",)))


def _tokens_in_lines(text: str) -> list[Token]:
    """For what looks like YAML but cannot be parsed, commented-out lines included."""
    fields = list(_LINE_FIELD.finditer(text))
    tokens = []
    for index, match in enumerate(fields):
        name, group = match["name"], match.lastgroup or ""
        if name == "default_value":
            keys = [near for near in fields[max(0, index - 5) : index + 6] if near["name"] == "key"]
            is_secret = any(names_a_secret(key[key.lastgroup or ""]) and _in_one_item(key, match) for key in keys)
        else:
            is_secret = names_a_secret(name) and not (name.isupper() and " " in match[group])
        if is_secret:
            tokens += secrets_named(name, match[group], match.start(group))
    return without_overlaps([*tokens, *find_tokens(text), *_flow_defaults(text)])


def _in_one_item(one: re.Match[str], other: re.Match[str]) -> bool:
    return not _NEW_ITEM.search(one.string, min(one.end(), other.end()), max(one.end(), other.end()))


def _flow_defaults(text: str) -> Iterator[Token]:
    """A parameter written on one line: {key: password, default_value: ...}."""
    for mapping in re.finditer(r"\{[^{}]*+", text):
        key = re.search(r"""\bkey"?: *"?(\w+)""", mapping[0])
        default = re.search(r"""default_value"?: *["']?([^,"'\n]+)""", mapping[0])
        if key and default and names_a_secret(key[1]):
            yield from secrets_named("default_value", default[1], mapping.start() + default.start(1))


def _sites_in_unparsed(text: str) -> list[Site]:
    """Their places are guesses from the lines around them, and each `path` holds every name that precedes it."""
    tokens = _tokens_in_lines(text)
    tokens = without_overlaps(tokens + Echoes({text[start:end] for start, end, _ in tokens}).find(text))
    owners = list(_OWNER.finditer(text))
    sites = []
    for start, end, name in tokens:
        index = bisect_right(owners, start, key=lambda owner: owner.start()) - 1
        before = text[max(owners[index].end() if index >= 0 else 0, start - 20_000) : start]
        if index < 0 or _NEW_ITEM.search(before):  # Its label comes after it, or it is a setting.
            index += 1
        names = tuple(re.findall(r"""([\w-]++)["']?\s*:""", before))
        places = [Place("settings", "", names)]
        for owner in owners[index : index + 1]:
            places.append(Place("block" if owner[1] == "label" else "parameter", owner[2].strip(), names))
        if "#" in before.rpartition("\n")[2]:
            places.append(COMMENT)
        style = text[start - 1] if text[start - 1 : start] in _CHARACTER else ""
        sites.append(Site(start, end, _unescaped(text[start:end], style), name, style, places))
    return sites


def _unescaped(written: str, style: str) -> str:
    if "\n" in written or not style:
        return re.sub(r"\s*\n\s*", "\n", written)
    try:
        return str(yaml.load(style + written + style, yaml.CSafeLoader))
    except (yaml.YAMLError, ValueError):
        return written
