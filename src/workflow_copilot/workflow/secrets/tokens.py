"""A secret's place in a text, which is what every finder returns."""

import re
from typing import NamedTuple

from ..document.offsets import Patchwork
from .shapes import is_stand_in, is_template, literals_among_templates, looks_issued

SCHEME_WORD = re.compile(r"(?:bearer|basic|token|digest|apikey)(?:\s+|\Z)", re.I)
_ORDINARY = frozenset(
    """required optional none null nil true false yes no on off string str text integer number boolean object array
    missing invalid expired incorrect wrong empty blank unknown unset set hidden masked redacted denied failed valid
    ok error include omit same-origin n/a""".split()  # noqa: SIM905
)


class Token(NamedTuple):
    start: int
    end: int
    name: str  # What the text around it calls it, such as "api_key".


def secrets_named(name: str, value: str, offset: int = 0) -> list[Token]:
    """What is written out in a value whose name says that it is a secret. `offset` is where the value starts."""
    start = len(value) - len(value.lstrip())
    if scheme := SCHEME_WORD.match(value, start):
        start = scheme.end()
    secret = value[start:].rstrip()
    if is_template(secret):
        spans = [(low, high) for low, high in literals_among_templates(secret) if looks_issued(secret[low:high])]
    else:
        spans = [] if is_stand_in(secret) or secret.lower() in _ORDINARY else [(0, len(secret))]
    return [Token(offset + start + low, offset + start + high, name) for low, high in spans]


def replace_tokens(text: str, tokens: list[Token], mark: str) -> str:
    """The text with the mark in the place of each token. They must be in order and without overlaps."""
    return Patchwork.replacing(text, ((start, end, mark) for start, end, _ in tokens)).text if tokens else text


def without_overlaps(tokens: list[Token]) -> list[Token]:
    """The tokens in order, with those that overlap merged into one."""
    merged: list[Token] = []
    for token in sorted(tokens, key=lambda token: token.start):
        if merged and token.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(token.end, merged[-1].end))
        else:
            merged.append(token)
    return merged
