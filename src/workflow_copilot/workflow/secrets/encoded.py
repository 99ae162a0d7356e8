"""Finds secrets that are written in Base64: known ones, and logins of the form `user:password`.

The Base64 of a secret depends on what was encoded before it, so there is no one spelling to look for. Instead, all
the characters of the text that could be Base64 are decoded together, once for each of the four places at which a group
can begin. Ordinary words turn into noise, and a secret turns up whole in one of the four readings, even if its lines
were wrapped.
"""

import binascii
import re
import string
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from urllib.parse import unquote

from .search import Search
from .shapes import looks_like_password
from .tokens import Token

_ALPHABET = (string.ascii_letters + string.digits + "+/-_").encode()
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in _ALPHABET)
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
# How URLs and JSON escape Base64. Each replacement is as long as the escape, so that offsets stay.
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}|\\[nr]")
_UNESCAPED = {"%2B": "  +", "%2F": "  /"}
_WORD = re.compile(r"[A-Za-z0-9]++|[+/_-]")
_PADDING = re.compile(r"(?:=|%3[Dd]){0,2}")
_SHORTEST_WRAPPED = 8  # A shorter secret could be formed by chance from the ends of two words.

_CHARACTERS = r"(?>(?:[\w+/-]++|%2[BbFf]|\\/)+)(?:=|%3[Dd]){0,2}"
_ENCODED = re.compile(_CHARACTERS, re.A)
_AFTER_BASIC = re.compile(rf"[Bb](?i:asic)(?:[ \t+]++|%20)({_CHARACTERS})", re.A)
# Encoded text has capitals in its middle, which spares most long words from being decoded.
_ALONE = re.compile(rf"\b(?=[A-Za-z\d]{{8}})\w[a-z\d]*+[A-Z]{_CHARACTERS}", re.A)
# An API's opaque ids look like "User:17" or "cursor:5f3a", and are no logins.
_PLAIN_LOGIN = re.compile(r"[a-z][\w.@+-]++:(?![\da-f-]++\Z|//)([^\s:]{6,})")


def find_encoded(text: str, secrets: Search) -> list[tuple[str, int, int]]:
    """Each of the secrets that the text holds in Base64, with the start and end of the word that holds it."""
    plain = _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[0].upper(), " " * len(escape[0])), text)
    characters = _base64_characters(plain)
    hits = [
        (secret, shift + start * 4 // 3, shift + (end * 4 - 1) // 3)  # These are its first and last character.
        for shift in range(4)
        for secret, start, end in secrets.find(_decode(characters[shift:]).decode("latin-1"))
    ]
    if not hits:
        return []
    words = [word.span() for word in _WORD.finditer(plain)]
    counts = list(accumulate(end - start for start, end in words))
    found = []
    for secret, first, last in hits:
        first_word, last_word = bisect_right(counts, first), bisect_right(counts, last)
        start, end = words[first_word][0], words[last_word][1]
        if first_word == last_word or len(secret) >= _SHORTEST_WRAPPED or _ENCODED.fullmatch(text, start, end):
            padding = _PADDING.match(text, end)
            found.append((secret, start, padding.end() if padding else end))
    return found


def decoded_login(value: str) -> str:
    """The `user:password` that the value stands for in Base64, or "" if it stands for something else."""
    if len(value) < 8 or not _ENCODED.fullmatch(value):
        return ""
    try:
        login = _decode(_base64_characters(unquote(value))).decode()
    except UnicodeError:
        return ""
    return login if ":" in login and login.isprintable() else ""


def basic_logins(text: str) -> Iterator[Token]:
    """The logins in Base64 that follow the word "Basic", in a header or in a URL."""
    for match in _AFTER_BASIC.finditer(text):
        if decoded_login(match[1]):
            yield Token(*match.span(1), "token")


def bare_logins(text: str) -> Iterator[Token]:
    """The logins in Base64 that nothing announces. Their password must look like one."""
    for match in _ALONE.finditer(text):
        if (login := _PLAIN_LOGIN.fullmatch(decoded_login(match[0]))) and looks_like_password(login[1]):
            yield Token(*match.span(), "login")


def _base64_characters(text: str) -> bytes:
    """Only the characters of Base64, with those of its URL-safe form turned into the standard ones."""
    return text.encode("ascii", "ignore").translate(_TO_STANDARD, _OTHER_BYTES)


def _decode(characters: bytes) -> bytes:
    """Decode Base64 that has no padding. A last character that makes no whole byte is left out."""
    return binascii.a2b_base64((characters[:-1] if len(characters) % 4 == 1 else characters) + b"==")
