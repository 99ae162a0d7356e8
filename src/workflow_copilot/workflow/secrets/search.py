"""Finds many known strings in a text in one pass, as they are or encoded in Base64.

The Base64 of a secret depends on what was encoded before it, so there is no one spelling to look for. Instead, all the
characters of the text that could be Base64 are decoded together, once for each of the four places at which a group can
begin. Ordinary words turn into noise, and a secret turns up whole in one of the four readings, even if its lines were
wrapped.
"""

import binascii
import re
import string
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from urllib.parse import unquote

from ahocorasick_rs import AhoCorasick, BytesAhoCorasick, Implementation, MatchKind

from ..document.offsets import end_of


class Search:
    """Searches for a fixed set of strings, in a time that does not depend on how many there are."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._strings = list(strings)
        self._automaton = AhoCorasick(
            map(_encodable, self._strings),
            MatchKind.LeftmostLongest,
            store_patterns=False,
            implementation=Implementation.ContiguousNFA,  # A DFA takes a kilobyte for each character.
        )

    def find(self, text: str) -> list[tuple[str, int, int]]:
        """Return each string found with its start and end, in order and without overlaps. The longest wins a tie."""
        matches = self._automaton.find_matches_as_indexes(_encodable(text))
        return [(self._strings[index], start, end) for index, start, end in matches]

    def find_in_bytes(self, data: bytes) -> list[tuple[str, int, int]]:
        """Do as `find` on `data` read as Latin-1, which is several times quicker than decoding it first."""
        strings, automaton = self._in_latin_1
        return [(strings[index], start, end) for index, start, end in automaton.find_matches_as_indexes(data)]

    @cached_property
    def _in_latin_1(self) -> tuple[list[str], BytesAhoCorasick]:
        """The strings that Latin-1 can spell, and a search for their bytes."""
        strings = [text for text in self._strings if text.isascii() or max(text) <= "\xff"]
        patterns = [text.encode("latin-1") for text in strings]
        return strings, BytesAhoCorasick(patterns, MatchKind.LeftmostLongest, Implementation.ContiguousNFA)

    def among(self, texts: list[str]) -> set[int]:
        """Return the indexes of the texts that hold any of the strings. This is far quicker than searching each."""
        return indexes_at(texts, (start for _, start, _ in self.find("\0".join(texts))))


def indexes_at(texts: list[str], offsets: Iterable[int]) -> set[int]:
    """Map offsets in `"\\0".join(texts)` to the indexes of the texts in which they lie."""
    ends = list(accumulate([len(text) + 1 for text in texts]))
    return {bisect_right(ends, offset) for offset in offsets}


def _encodable(text: str) -> str:
    """Replace each half of a surrogate pair, which JSON can hold and UTF-8 cannot, by a question mark."""
    return text if text.isascii() else text.encode(errors="replace").decode()


_ALPHABET = (string.ascii_letters + string.digits + "+/-_").encode()
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in _ALPHABET)
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
# How URLs and JSON escape Base64. Each replacement is as long as the escape, so that offsets stay.
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}|\\[nr]")
_UNESCAPED = {"%2B": "  +", "%2F": "  /"}
_WORD = re.compile(r"[A-Za-z0-9]++|[+/_-]")
_PADDING = re.compile(r"(?:=|%3[Dd]){0,2}")
_SHORTEST_WRAPPED = 8  # A shorter secret could be formed by chance from the ends of two words.

BASE64 = r"(?>(?:[\w+/-]++|%2[BbFf]|\\/)+)(?:=|%3[Dd]){0,2}"
_ENCODED = re.compile(BASE64, re.A)


def find_encoded(text: str, secrets: Search) -> list[tuple[str, int, int]]:
    """Find Base64-encoded secrets in a text, and return each with the start and end of the Base64 around it."""
    plain = _unescaped(text)
    if not (hits := _decoded_hits(plain, secrets)):
        return []
    words = [word.span() for word in _WORD.finditer(plain)]
    counts = list(accumulate(end - start for start, end in words))
    found = []
    for secret, first, last in hits:
        first_word, last_word = bisect_right(counts, first), bisect_right(counts, last)
        start, end = words[first_word][0], words[last_word][1]
        if first_word == last_word or len(secret) >= _SHORTEST_WRAPPED or _ENCODED.fullmatch(text, start, end):
            found.append((secret, start, end_of(_PADDING, text, end)))
    return found


def may_be_encoded(text: str, secrets: Search) -> bool:
    """Tell whether `find_encoded` could find a secret in this text, or in a part of it that is set off by "\\0"."""
    return bool(_decoded_hits(_unescaped(text), secrets))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[0].upper(), " " * len(escape[0])), text)


def _decoded_hits(text: str, secrets: Search) -> list[tuple[str, int, int]]:
    """Return each secret in the decoded text, with its first and last place among the text's Base64 characters."""
    characters = _base64_characters(text)
    return [
        (secret, shift + start * 4 // 3, shift + (end * 4 - 1) // 3)
        for shift in range(4)
        for secret, start, end in secrets.find_in_bytes(_decode(characters[shift:]))
    ]


def decoded_login(value: str) -> str:
    """Return the `user:password` that a value encodes in Base64, or "" if it is anything else."""
    if len(value) < 8 or not _ENCODED.fullmatch(value):
        return ""
    try:
        login = _decode(_base64_characters(unquote(value))).decode()
    except UnicodeError:
        return ""
    return login if ":" in login and login.isprintable() else ""


def _base64_characters(text: str) -> bytes:
    """Keep only the characters of Base64, and turn those of its URL-safe form into the standard ones."""
    return text.encode("ascii", "ignore").translate(_TO_STANDARD, _OTHER_BYTES)


def _decode(characters: bytes) -> bytes:
    """Decode Base64 that has no padding. A last character that makes no whole byte is left out."""
    return binascii.a2b_base64((characters[:-1] if len(characters) % 4 == 1 else characters) + b"==")
