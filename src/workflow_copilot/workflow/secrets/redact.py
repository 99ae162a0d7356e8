"""Finds known secrets again in any text, however it spells them."""

import html
import json
import re
import string
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from .encoded import decoded_login, find_encoded
from .search import Search, indexes_at
from .shapes import generated_words, is_distinctive, looks_generated, looks_random
from .tokens import Token, replace_tokens, without_overlaps

REDACTED = "__MASKED_redacted__"
SHORTEST = 4
"""A shorter secret would be found all over any text."""
_MOST_ESCAPED_CHARS = 10_000  # A longer secret is still found by its lines and words.
_PART_CHARS = 12
_ALPHANUMERIC = string.ascii_letters + string.digits
_REST = re.compile(r"[\w+/=%-]*")


class Repeat(NamedTuple):
    start: int
    end: int
    secret: str


class Redactor:
    """Its time does not depend on how many secrets there are. It pickles, so workers can be given one."""

    def __init__(self, values: Iterable[str], only_encoded: Iterable[str] = ()) -> None:
        """`only_encoded` are further secrets, which are looked for in Base64 but not as they are."""
        self.values = frozenset(value for value in values if len(value) >= SHORTEST)
        self._only_encoded = frozenset(value for value in only_encoded if len(value) >= SHORTEST) - self.values

    def __reduce__(self) -> tuple[Any, ...]:
        return Redactor, (self.values, self._only_encoded)

    def redact(self, text: str, mark: str = REDACTED) -> str:
        """`text` with the mark for each secret, also where it is inside a word, escaped, in Base64, or cut short."""
        if not self._secrets:
            return text
        found = [Token(start, end, "") for _, start, end in self._in_the_clear(text) + self._encoded(text)]
        position = 0
        for _, start, end in self._parts.find(text):
            if end > position and (rest := _REST.match(text, end)):
                position = rest.end()
                before = text[max(0, start - _PART_CHARS) : start]
                found.append(Token(start - len(before) + len(before.rstrip(_ALPHANUMERIC)), position, ""))
        return replace_tokens(text, without_overlaps(found), mark)

    def find(self, text: str) -> list[Repeat]:
        """For a text that must not be garbled: only whole secrets, and a short one only as a word of its own."""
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
        """The indexes of the texts in which `find` may find something."""
        if not self._secrets:
            return set()
        joined = "\0".join(texts)
        return indexes_at(texts, (start for _, start, _ in self._in_the_clear(joined) + self._encoded(joined)))

    def _in_the_clear(self, text: str) -> list[tuple[str, int, int]]:
        return [found for found in self._wholes.find(text) if self._secrets[found[0]] in self.values]

    def _encoded(self, text: str) -> list[tuple[str, int, int]]:
        return find_encoded(text, self._wholes)

    @cached_property
    def _secrets(self) -> dict[str, str]:
        """By each way to spell them."""
        values = [*sorted(self._only_encoded), *sorted(self.values)]
        spelled = {spelling: value for value in values for spelling in (value, *_spellings(value))}
        spelled |= {value: value for value in self.values}
        return {spelling: value for spelling, value in spelled.items() if len(spelling) >= SHORTEST}

    @cached_property
    def _wholes(self) -> Search:
        return Search(self._secrets)

    @cached_property
    def _parts(self) -> Search:
        """By which a secret is known when its start or end is cut off."""
        starts = {spelling[:_PART_CHARS] for spelling in self._secrets if len(spelling) > _PART_CHARS}
        parts = {start for start in starts if looks_random(start) or start.isalpha()}
        for word in {word[0] for value in self.values for word in generated_words(value)}:
            tiles = [word[end - _PART_CHARS : end] for end in range(len(word), _PART_CHARS, -_PART_CHARS)]
            parts.update(tile for tile in tiles if looks_random(tile))
        return Search(parts)


def _spellings(value: str) -> Iterator[str]:
    if len(value) <= _MOST_ESCAPED_CHARS and not (value.isascii() and value.isalnum()):
        for escaped in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
            yield from (escaped, escaped.replace("/", "\\/"), json.dumps(escaped, ensure_ascii=False)[1:-1])
        yield from (repr(value)[1:-1], html.escape(value), value.replace("'", "''"), " ".join(value.split()))
        yield from (quote(value, safe, errors="replace") for safe in ("", "/"))
        yield quote_plus(value, errors="replace")
        yield value.encode(errors="replace").decode("latin-1")  # Decoded Base64 is searched byte by byte.
    if login := decoded_login(value):
        password = login.partition(":")[2]
        yield from (login, password) if is_distinctive(password) else (login,)
    # A line of a private key, or the one value in a list of cookies, may be quoted alone.
    yield from (line.strip() for line in value.split("\n") if len(line.strip()) > 15)
    for word in generated_words(value):
        yield from (word[0], word[0].lower())  # A host name loses its capitals.
