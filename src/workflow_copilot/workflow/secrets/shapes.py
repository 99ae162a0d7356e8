"""Classifies a value by its characters alone: an ordinary word, a random string, a template or a dummy value.

The tests for randomness get stricter in this order: `looks_random`, `looks_like_password` and `looks_issued`,
`looks_generated`. The less the context suggests a secret, the stricter the test that a caller applies. This module also
defines `Token`, the span of a secret that was found.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..document.offsets import replace_spans

_NAME_OR_PATH = re.compile(r"[/@.%]|(?:[a-z]+\d{0,3}(?:[_.-][a-z]+\d{0,3})+|[A-Z]+\d{0,3}(?:[_-][A-Z]+\d{0,3})+)\Z")
_LONG_WORD = re.compile(r"[\w+-]{16,}", re.A)
_LONG_RUN = re.compile(r"[\w+/-]{16,}", re.A)
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_JUMBLE = re.compile(r"\d[a-z]++\d++[a-z]|[b-df-hj-np-tv-xz]{7}", re.I)
_OTHER_DATA = re.compile(
    r"[\w.+-]++@[\w-]++\.[\w.-]++|\w++://.*|[\d.,:/+%$TZ-]++|[a-z]++\d{0,3}(?:[_.-][a-z]++\d{0,3}|_\d\b)+"
)  # An email address, a URL, a number or date, or a name such as address_line2.
_SKYVERN_ID = re.compile(r"(?:cred|cp|wpid|wr)_\w+")
_STAND_IN = re.compile(r"\$?\{[^{}]*\}|\$[A-Z_]+|<[^<>]*>|%s|[\W_]*|[xX]{3,}|\[REDACTED\]")

_TAG = re.compile(r"\{[{%](?>(?:[^}%]++|\}(?!\})|%(?!\}))*)(?P<closed>[}%]\})?")
_STATEMENT = re.compile(r"\{%[-+]?\s*(?:(?:end)?(?:if|for|set|with|raw|filter|macro|call|block)\b|el(?:if|se)\b|\Z)")
_STRING = re.compile(r"""(["'])([^"']*+)\1""")
_WORD = re.compile(r"""[^\s;,:="'{}]++=(?=[^\s;,=])|(?P<value>[^\s;,:="'{}]++=*+)""")


def looks_random(value: str) -> bool:
    """Tell whether a value could be a password or PIN: it is not too short, and has digits, symbols or odd capitals."""
    if value.isdigit():
        return len(value) >= 4
    return bool(re.search(r"[\d!@#$%^&*+=~]|[a-z][A-Z]+[a-z]+[A-Z]", value)) and len(value) >= 5


def looks_issued(value: str) -> bool:
    """Tell whether a value could be an API key: it looks random, is long, and is no path or name like line_2."""
    return len(value) >= 8 and looks_random(value) and not _NAME_OR_PATH.match(value) and not has_placeholders(value)


def looks_like_password(value: str) -> bool:
    """Tell whether a value is one random-looking word, and no email address, URL, number, date or name."""
    return len(value) >= 6 and " " not in value and looks_random(value) and not _OTHER_DATA.fullmatch(value)


def is_distinctive(secret: str) -> bool:
    """Tell whether a secret is so long or random that it would not occur in a text by chance."""
    return len(secret) >= 12 or (len(secret) >= 6 and looks_random(secret))


def generated_words(text: str) -> Iterator[re.Match[str]]:
    """Find the words that look machine-generated: 16 or more characters of jumbled letters, capitals and digits."""
    for run in _LONG_RUN.finditer(text):
        if "/" in run[0] and _is_base64(run[0]):
            yield run
        else:
            yield from (word for word in _LONG_WORD.finditer(text, *run.span()) if _is_generated(word[0]))


def _is_generated(word: str) -> bool:
    changes_often = 3.5 * len(_SYLLABLE.findall(word)) >= len(word)
    is_jumble = word.isalnum() and bool(_JUMBLE.search(word))
    return (changes_often or is_jumble) and not _SKYVERN_ID.match(word)


def _is_base64(run: str) -> bool:
    """Tell whether a run of characters with slashes is Base64. A path has far fewer capitals."""
    return 6 * sum(map(str.isupper, run)) >= len(run) and not run.isupper() and _is_generated(run)


def looks_generated(value: str) -> bool:
    return any(generated_words(value))


def has_placeholders(text: str) -> bool:
    """Tell whether a text contains a __MASKED_...__ left by masking or redaction."""
    return "__MASKED_" in text


def is_stand_in(value: str) -> bool:
    """Tell whether a value is a reference or a dummy: a placeholder, a credential's id, $NAME, <your key> or ****."""
    if has_placeholders(value) or _SKYVERN_ID.fullmatch(value):
        return True
    return bool(_STAND_IN.fullmatch(value)) and not looks_generated(value)


def is_literal(value: str) -> bool:
    """Tell whether a value could be an actual secret, and is not a template, a reference or a dummy like <your key>."""
    return not is_template(value) and not is_stand_in(value)


def is_template(value: str) -> bool:
    """Tell whether a value's braces are meant as a template, even a mistyped one. A password can hold {{ too."""
    tags = list(_TAG.finditer(value)) if "{" in value else []
    return bool(tags) and all(map(_is_template_tag, tags))


def _is_template_tag(tag: re.Match[str]) -> bool:
    if looks_generated(_STRING.sub("", tag[0]) if tag["closed"] else tag[0]):
        return False
    if tag[0].startswith("{%"):
        return bool(_STATEMENT.match(tag[0]))
    follows_text = tag.string[: tag.start()][-1:].isalnum()
    return "}" in tag[0] or not tag[0][2:3].strip() or not (follows_text or looks_random(tag[0]))


def literals_among_templates(value: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of a templated value's literal text: strings inside `{{ }}`, and the words outside.

    A name that a template is assigned to, as in `session={{ id }}`, is left out.
    """
    position = 0
    for tag in [*_TAG.finditer(value), None]:
        end = tag.start() if tag else len(value)
        yield from (word.span("value") for word in _WORD.finditer(value, position, end + 1) if word["value"])
        if tag:
            yield from (string.span(2) for string in _STRING.finditer(value, *tag.span()))
            position = tag.end()


SCHEME_WORD = re.compile(r"(?:bearer|basic|token|digest|apikey)(?:\s+|\Z)", re.I)
_ORDINARY = frozenset(
    """required optional none null nil true false yes no on off string str text integer number boolean object array
    missing invalid expired incorrect wrong empty blank unknown unset set hidden masked redacted denied failed valid
    ok error include omit same-origin n/a""".split()  # noqa: SIM905
)


class Token(NamedTuple):
    """The place of one secret in a text. `name` is what the text around it calls it, such as "api_key"."""

    start: int
    end: int
    name: str


def secrets_named(name: str, value: str, offset: int = 0) -> list[Token]:
    """Return the spans to hide in the value of a field such as `password`. The value starts at `offset` in its text.

    Templates, dummy values, words such as "required", and a leading scheme such as "Bearer" are left out.
    """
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
    """Replace the span of each secret by `mark`. The spans must be in order and must not overlap."""
    return replace_spans(text, ((start, end, mark) for start, end, _ in tokens)) if tokens else text


def without_overlaps(tokens: list[Token]) -> list[Token]:
    """Sort the spans of secrets, and merge those that overlap."""
    merged: list[Token] = []
    for token in sorted(tokens, key=lambda token: token.start):
        if merged and token.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(token.end, merged[-1].end))
        else:
            merged.append(token)
    return merged
