"""Removes secrets for good from messages, attachments and JSON data, however they are spelled there."""

import html
import json
import re
import string
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from ..limits import DEPTH_CEILING
from .names import NO_OUTER_KEYS, OuterKeys, holds_secret, may_hold_secret
from .patterns import find_tokens, with_clues
from .search import Search, decoded_login, find_encoded, indexes_at, may_be_encoded
from .shapes import (
    Token,
    generated_words,
    is_distinctive,
    looks_generated,
    looks_random,
    replace_tokens,
    secrets_named,
    without_overlaps,
)
from .tables import CELL, secrets_in_rows
from .unparsed import tokens_under_names

REDACTED = "__MASKED_redacted__"
STARS = "*****"
"""Skyvern records this in place of a secret."""
SKYVERNS_MASK = re.compile(rf"{re.escape(STARS)}|placeholder_\w+")
"""It matches the stars, and the placeholder that stands for a credential while a run is under way."""
SHORTEST = 4
"""A secret shorter than this is not searched for, since it would be found all over any text."""
_MOST_ESCAPED_CHARS = 10_000  # A longer secret is still found by its lines and words.
_FRAGMENT_CHARS = 12
_ALPHANUMERIC = string.ascii_letters + string.digits
_ESCAPED_IN_STRINGS = re.compile(r"""[^!-~]|["'/\\]""")
_REST = re.compile(r"[\w+/=%-]*")


class Repeat(NamedTuple):
    """The place where a text repeats a known secret, in any spelling."""

    start: int
    end: int
    secret: str


class Redactor:
    """Finds and removes known secrets in texts, in a time that does not depend on their number. It can be pickled."""

    def __init__(self, values: Iterable[str], only_encoded: Iterable[str] = ()) -> None:
        """The secrets in `only_encoded` are looked for in Base64, but not as they are."""
        self.values = frozenset(value for value in values if len(value) >= SHORTEST)
        self._only_encoded = frozenset(value for value in only_encoded if len(value) >= SHORTEST) - self.values

    def __reduce__(self) -> tuple[Any, ...]:
        return Redactor, (self.values, self._only_encoded)

    def redact(self, text: str, mark: str = REDACTED) -> str:
        """Replace each secret in a text by `mark`, also inside a word, escaped, in Base64, or cut short."""
        if not self._secrets:
            return text
        found = [Token(start, end, "") for _, start, end in self._in_the_clear(text) + self._encoded(text)]
        position = 0
        for _, start, end in self._fragment_search.find(text):
            if end > position and (rest := _REST.match(text, end)):
                position = rest.end()
                before = text[max(0, start - _FRAGMENT_CHARS) : start]
                found.append(Token(start - len(before) + len(before.rstrip(_ALPHANUMERIC)), position, ""))
        return replace_tokens(text, without_overlaps(found), mark)

    def redact_each(self, texts: list[str], mark: str = REDACTED) -> list[str]:
        """Redact many short texts. They seldom hold a secret, and one search of them all shows that."""
        if not self._secrets:
            return texts
        joined, whole = "\0".join(texts), self._whole_search
        if whole.find(joined) or self._fragment_search.find(joined) or may_be_encoded(joined, whole):
            return [text and self.redact(text, mark) for text in texts]
        return texts

    def find(self, text: str) -> list[Repeat]:
        """Find the secrets in a text, more strictly than `redact`: no fragments, and no short secret inside a word."""
        if not self._secrets:
            return []
        found = [
            (spelling, start, end)
            for spelling, start, end in self._in_the_clear(text)
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()) or looks_generated(spelling)
        ]
        return sorted(
            Repeat(start, end, self._secrets[spelling]) for spelling, start, end in found + self._encoded(text)
        )

    def among(self, texts: list[str]) -> set[int]:
        """Return the indexes of the texts in which `find` may find something."""
        if not self._secrets:
            return set()
        joined = "\0".join(texts)
        return indexes_at(texts, (start for _, start, _ in self._in_the_clear(joined) + self._encoded(joined)))

    def _in_the_clear(self, text: str) -> list[tuple[str, int, int]]:
        return [found for found in self._whole_search.find(text) if self._secrets[found[0]] in self.values]

    def _encoded(self, text: str) -> list[tuple[str, int, int]]:
        return find_encoded(text, self._whole_search)

    @cached_property
    def _secrets(self) -> dict[str, str]:
        """Map each spelling that is searched for to its secret."""
        values = [*sorted(self._only_encoded), *sorted(self.values)]
        spelled = {one: value for value in values for one in (value, *_spellings(value)) if len(one) >= SHORTEST}
        return spelled | {value: value for value in self.values}

    @cached_property
    def _whole_search(self) -> Search:
        return Search(self._secrets)

    @cached_property
    def _fragment_search(self) -> Search:
        """A search for short fragments of the secrets, to recognize one that was truncated at either end."""
        starts = {spelling[:_FRAGMENT_CHARS] for spelling in self._secrets if len(spelling) > _FRAGMENT_CHARS}
        parts = {start for start in starts if looks_random(start) or start.isalpha()}
        for word in {word[0] for value in self.values for word in generated_words(value)}:
            tiles = [word[end - _FRAGMENT_CHARS : end] for end in range(len(word), _FRAGMENT_CHARS, -_FRAGMENT_CHARS)]
            parts.update(tile for tile in tiles if looks_random(tile))
        return Search(parts)


def _spellings(value: str) -> Iterator[str]:
    if len(value) <= _MOST_ESCAPED_CHARS and not (value.isascii() and value.isalnum()):
        in_url = quote(value, "", errors="replace")
        yield from (in_url, in_url.replace("%2F", "/"), in_url.replace("%20", "+"), html.escape(value))
        if _ESCAPED_IN_STRINGS.search(value):
            for escaped in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
                yield from (escaped, escaped.replace("/", "\\/"), json.dumps(escaped, ensure_ascii=False)[1:-1])
            yield from (repr(value)[1:-1], value.replace("'", "''"), " ".join(value.split()))
            yield value.encode(errors="replace").decode("latin-1")  # Decoded Base64 is searched byte by byte.
    if login := decoded_login(value):
        password = login.partition(":")[2]
        yield from (login, password) if is_distinctive(password) else (login,)
    # A line of a private key, or the one value in a list of cookies, may be quoted alone.
    yield from (line.strip() for line in value.split("\n") if len(line.strip()) > 15)
    for word in generated_words(value):
        yield from (word[0], word[0].lower())  # A host name loses its capitals.


def repeats_of(values: Iterable[str], always: Iterable[str] = ()) -> Redactor:
    """Return a redactor that finds these secrets again, without matching ordinary words.

    A secret such as "admin" would be found in every other sentence, so only its Base64 form is searched for, unless it
    is in `always`.
    """
    secrets = set(values)
    return Redactor({*filter(is_distinctive, secrets), *always}, only_encoded=secrets)


PASTED = "__MASKED_pasted_secret__"


def redact_message(text: str, known: Redactor | None = None) -> str:
    """Redact free text: remove the secrets in `known`, and any others that a name or a pattern reveals in it."""
    return redact_and_find(text, known)[0]


def redact_and_find(text: str, known: Redactor | None = None) -> tuple[str, set[str]]:
    """Redact as `redact_message` does, and also return the new secrets that are safe to search for in other texts."""
    # Known ones go first: a pattern may take only the start of one, and the rest would no longer be recognized.
    text = known.redact(text) if known else text
    tokens = [*find_tokens(text), *tokens_under_names(text)]
    values = {text[start:end] for start, end, _ in tokens}
    cells = {text[start:end] for start, end, name in tokens if name == CELL}  # Other cells may well repeat these.
    if (data := parse(text)) is not text:
        values |= secrets_in(data)
    tokens += [Token(start, end, "") for start, end, _ in repeats_of(values, always=cells).find(text)]
    return replace_tokens(text, without_overlaps(tokens), PASTED), set(filter(is_distinctive, values))


_MARK = re.compile(r"__MASKED_(?>(?:[A-Za-z0-9]++_)+)_")


def parse(text: str) -> Any:
    """Parse a text that is a JSON object or array. Return any other text unchanged."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def secrets_in(*values: Any) -> set[str]:
    """Find the secrets in JSON values by their keys or their shape, also in JSON that is inside a string."""
    found: set[str] = set()
    texts: set[str] = set()
    is_telling = cache(may_hold_secret)  # The rows of a table repeat their keys.

    def visit(value: Any, mapping: dict[Any, Any], key: str, outer: OuterKeys, depth: int) -> None:
        if depth > DEPTH_CEILING or value is None or isinstance(value, bool):
            return
        if isinstance(value, dict):
            inside = outer.inside(mapping, key)
            for name, item in value.items():
                if len(str(name)) > 19:
                    visit(name, {}, "", NO_OUTER_KEYS, depth + 1)
                visit(item, value, str(name), inside, depth + 1)
        elif isinstance(value, list):
            if value and all(isinstance(item, list) for item in value):
                found.update(secrets_in_rows(value))
            for item in value:
                visit(item, mapping, key, outer, depth + 1)
        elif isinstance(value, str) and (inner := parse(value)) is not value:
            visit(inner, mapping, key, outer, depth + 1)
        elif (any(outer) or is_telling(key)) and holds_secret(mapping, key, text := str(value), outer):
            found.update(text[start:end] for start, end, _ in _tokens_in(value, mapping, key, outer))
        else:
            texts.add(str(value))

    for data in values:
        visit(data, {}, "", NO_OUTER_KEYS, 0)
    others = list(texts)  # Their keys say nothing of them, and one search rules out nearly all.
    for text in (others[index] for index in with_clues(others)):
        found.update(text[start:end] for start, end, _ in find_tokens(text))
    return found


def redact_data(data: Any, redactor: Redactor, *, keep_types: bool = True) -> Any:
    """Copy JSON data without its secrets: those that a key or a pattern reveals, and those that `redactor` knows.

    The copy has the same structure and types. In a string, each secret becomes `REDACTED`. A number that is a secret
    becomes zero, or `REDACTED` if `keep_types` is false. What is nested too deeply becomes null.
    """

    def copy(value: Any, mapping: dict[Any, Any], key: str, outer: OuterKeys, depth: int) -> Any:
        if depth > DEPTH_CEILING or value is None:
            return None
        if isinstance(value, list):
            return [copy(item, mapping, key, outer, depth + 1) for item in value]
        if isinstance(value, dict):
            inside = outer.inside(mapping, key)
            result: dict[Any, Any] = {}
            for number, (name, item) in enumerate(value.items(), 1):
                shown = redactor.redact(name) if isinstance(name, str) and redactor.find(name) else name
                shown = f"{shown}{number}" if shown in result else shown  # Two keys may be secrets.
                result[shown] = copy(item, value, str(name), inside, depth + 1)
            return result
        tokens = _tokens_in(value, mapping, key, outer)
        if isinstance(value, str):
            return redactor.redact(replace_tokens(value, tokens, REDACTED))
        if isinstance(value, bool) or not (tokens or str(value) in redactor.values):
            return value
        return type(value)() if keep_types else REDACTED

    return copy(data, {}, "", NO_OUTER_KEYS, 0)


def matches_redacted(recorded: Any, actual: Any) -> bool:
    """Tell whether two JSON values are equal, taking each __MASKED_...__ in `recorded` as a wildcard."""
    if isinstance(recorded, dict):
        if not isinstance(actual, dict) or len(recorded) != len(actual):
            return False
        # Redacted keys can be paired only by their order.
        redacted, others = [k for k in recorded if k not in actual], [k for k in actual if k not in recorded]
        pairs = {key: key for key in recorded} | dict(zip(redacted, others, strict=True))
        return all(matches_redacted([key, recorded[key]], [other, actual[other]]) for key, other in pairs.items())
    if isinstance(recorded, list):
        return (
            isinstance(actual, list) and len(recorded) == len(actual) and all(map(matches_redacted, recorded, actual))
        )
    if isinstance(recorded, str) and _MARK.search(recorded):
        return type(actual) in (str, int, float) and _has_parts(str(actual), _MARK.split(recorded))
    return bool(recorded == actual) and isinstance(recorded, bool) == isinstance(actual, bool)


def _has_parts(text: str, parts: list[str]) -> bool:
    """Tell whether a text matches `".+".join(parts)`, without the backtracking of a regular expression."""
    first, *middle, last = parts
    position = len(first)
    for part in middle:
        if (start := text.find(part, position + 1)) < 0:
            return False
        position = start + len(part)
    return text.startswith(first) and text.endswith(last) and position < len(text) - len(last)


def _tokens_in(value: Any, mapping: dict[Any, Any], key: str, outer: OuterKeys) -> list[Token]:
    if isinstance(value, bool | None):
        return []
    text = str(value)
    named = secrets_named(key, text) if holds_secret(mapping, key, text, outer) else []
    return without_overlaps(named + find_tokens(text))
