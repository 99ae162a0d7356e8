"""Represents values that a real run would have and a simulation does not. They may stand anywhere inside JSON data."""

import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from ..document.tree import same
from ..limits import DEPTH_CEILING

MAX_DEPTH = 200
"""The deepest nesting of any value in a simulation. Code that walks a value recurses, and the stack holds this much."""

on_use: "ContextVar[Callable[[Unknown, bool], None] | None]" = ContextVar("on_use", default=None)
"""While a template renders, this callback is told of each use of an unknown value, and whether that use could fail."""

# The mixed case makes a filter such as `upper` destroy a marker, which shows that the filter worked on it.
MARKER_PREFIX = f"uNkNoWn{secrets.token_hex(8)}x"
_MARKER = re.compile(rf"{MARKER_PREFIX}(\d+)x")


class Unknown:
    """A value that the simulation cannot compute. Operators on it do not raise, but call the `on_use` callback."""

    def __init__(
        self,
        reason: str,
        *,
        text: str = "<unknown>",
        pieces: tuple[str, ...] = ("", ""),
        is_text: bool = False,
        is_secret: bool = False,
        secret: str | None = None,
        may_be_missing: bool = False,
        source: str = "",
    ) -> None:
        self.reason = reason
        self.text = text
        """The text that shows the value to people, such as `Bearer {{ token }}`."""
        self.pieces = pieces
        """For text that is partly known, the known parts before, between and after the unknown ones."""
        self.is_text = is_text
        """The value is sure to be a string that is not empty."""
        self.is_secret = is_secret
        self.secret = secret
        """If the value is a placeholder for a response's secret, the secret that a request gets in its place."""
        self.may_be_missing = may_be_missing
        self.source = source
        """For a secret, where it is stored and how templates changed it. Two secrets with one source are equal."""

    def _use(self, *_: object, may_fail: bool = True) -> "Unknown":
        if listener := on_use.get():
            listener(self, may_fail)
        return self

    def __repr__(self) -> str:
        self._use(may_fail=False)
        return self.text

    def __bool__(self) -> bool:
        if not self.is_text:
            self._use()
        return True

    def __eq__(self, other: object) -> bool:
        return self._use() is other

    def __hash__(self) -> int:
        return id(self._use())

    def __iter__(self) -> Iterator[Any]:
        self._use()
        return iter(())

    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __getitem__ = _use
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = __rmod__ = __pow__ = __rpow__ = _use
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _use


class OutputParameter(Unknown):
    """Skyvern's `output_parameter` object in a loop's output. It is not JSON, and only its `key` is known."""

    def __init__(self, key: str) -> None:
        super().__init__("an output_parameter holds ids and times that Skyvern makes", text=f"<parameter {key}>")
        self.key = key


class SavedFile(dict[str, Any]):
    """An item of `downloaded_files`. In Skyvern its `modified_at` is a datetime, so `tojson` refuses it."""


def has_saved_file(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    return isinstance(value, SavedFile) or any(map(has_saved_file, inner))


class Markers:
    """Lets unknown values pass through Jinja or JSON as text, by swapping each for a unique marker string and back."""

    def __init__(self) -> None:
        self.values: list[Unknown] = []

    def add(self, value: Unknown) -> str:
        self.values.append(value)
        return f"{MARKER_PREFIX}{len(self.values) - 1}x"

    def split(self, text: str) -> tuple[list[str], list[Unknown]]:
        """Split a text at its marker strings. Returns the known pieces, and the unknown values between them."""
        parts = _MARKER.split(text)
        return parts[::2], [self.values[int(index)] for index in parts[1::2]]

    def loads(self, text: str) -> Any:
        """Parse JSON, and turn each string that is exactly one marker back into the unknown value it stands for."""
        value = json.loads(text)
        return map_leaves(value, self._restore) if self.values else value

    def _restore(self, leaf: Any) -> Any:
        marker = _MARKER.fullmatch(leaf) if isinstance(leaf, str) else None
        return self.values[int(marker[1])] if marker else leaf


def partly_known_text(pieces: list[str], unknowns: list[Unknown]) -> Unknown:
    """Make a partly known text from known pieces and the unknown values between them."""
    text = pieces[0] + "".join(unknown.text + piece for unknown, piece in zip(unknowns, pieces[1:], strict=True))
    first = next((unknown for unknown in unknowns if not unknown.is_secret), unknowns[0])
    return Unknown(first.reason, text=text, pieces=tuple(pieces), is_secret=first.is_secret)


def leaves(data: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield each text and number in JSON data, as text, after its path, such as `login.password`."""
    if isinstance(data, Mapping | list) and len(path) < DEPTH_CEILING:
        for key, item in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield from leaves(item, (*path, str(key)))
    elif type(data) in (str, int, float):
        yield ".".join(path), str(data)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Copy JSON data, applying `change` to every value that is not a list or a mapping."""
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change) for item in value]
    return change(value)


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [one.values() if isinstance(one, dict) else one for one in level if isinstance(one, (dict, list))]
        if not (level := [item for holder in holders for item in holder]):
            return False
    return True


def unknowns_in(value: Any) -> Iterator[Unknown]:
    if isinstance(value, Unknown):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from unknowns_in(item)


def to_json(value: Any) -> str:
    """Write a value as JSON, in which each unknown part is the text that shows it."""
    return encodable(json.dumps(value, ensure_ascii=False, default=str))


def json_within(value: Any, most: int) -> str:
    """Write a value as `to_json` does, but give up and return "" once the text is longer than `most` characters."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False, default=str).iterencode(value):
        text += piece
        if len(text) > most:
            return ""
    return encodable(text)


def encodable(text: str) -> str:
    """Replace any lone surrogate, which a template can produce and UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def matches(expected: Any, got: Any) -> bool | None:
    """Whether two values are the same JSON. Returns None if nothing known differs, but a part of either is unknown."""
    if isinstance(expected, Unknown):
        expected, got = got, expected
    if isinstance(got, Unknown):
        is_partly_known = got.pieces != ("", "")
        return False if is_partly_known and not could_be(got.pieces, expected) else None
    if isinstance(expected, dict) and isinstance(got, dict) and expected.keys() == got.keys():
        results = {matches(item, got[key]) for key, item in expected.items()}
    elif isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        results = set(map(matches, expected, got))
    else:
        return isinstance(expected, bool) == isinstance(got, bool) and (expected == got or same(expected, got))
    return False if False in results else None if None in results else True


def could_be(pieces: tuple[str, ...], text: Any) -> bool:
    """Whether `text` matches a partly known text, given as its known `pieces` with a wildcard between each two."""
    if not isinstance(text, str):
        return isinstance(text, Unknown)
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)
