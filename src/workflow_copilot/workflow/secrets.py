"""Finds secrets that are written out in a workflow. Templates and credential ids are not secrets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .source import Source
from .tree import Map, Seq


@dataclass(frozen=True)
class Secret:
    path: tuple[Any, ...]
    """Keys and indexes from the top of the document to the scalar that holds it."""
    kind: str
    value: str
    """The secret itself, which may be only a part of the scalar."""
    start: int
    end: int
    """Its offsets in `Source.text`. If escapes or folding hide it there, the whole scalar's, and `exact` is false."""
    exact: bool


_SECRET_NAME = re.compile(
    r"(?:^|_)(?:pass(?:word|wd|phrase|code)|pwd|secret|token|authorization|cookies?|cvv|cvc"
    r"|(?:api|access|private|secret|account|auth|subscription|signing)_?key|access_key_id|card_number)$"
)
# Fields that name a secret kept elsewhere, and tokens that are only a place in a list.
_NOT_SECRET_NAME = re.compile(r"(?:aws|totp)_secret_key$|(?:page|next|continuation|pagination|sync)_token$")
# Their keys are names of fields or of errors, and their values describe those.
_DESCRIPTIONS = frozenset(["data_schema", "json_schema", "export_data_schema", "error_code_mapping", "column_mapping"])
_TEMPLATE = re.compile(r"\{[{%]")
_SCHEME = re.compile(r"(?:bearer|basic|token|digest|api-?key)(?:\s+|$)", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\W*|<[^<>]*>|\$\{\w+\}|x{3,}|(?:your|my)[-_ ].*(?:key|token|password|secret|here)|cred_\d+", re.I
)

# Secrets known by their shape or by the words before them: the kind, lowercase clues, and a pattern whose last
# group is the secret. A pattern is tried only on text that has one of its clues.
_SHAPES = [
    (kind, clues, re.compile(pattern))
    for kind, clues, pattern in [
        ("private key", ["private key-"], r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s*([^-]{16,}[^-\s])"),
        (
            "API key",
            ["sk-", "k_live_", "k_test_", "ghp_", "gho_", "ghs_", "github_pat_", "xox", "akia", "aiza"],
            r"(?<![\w-])(sk-(?=[\w-]{0,80}\d)[\w-]{20,}|[sr]k_(?:live|test)_\w{10,}|gh[pos]_\w{20,}|github_pat_\w{20,}"
            r"|xox[abprs]-[\w-]{10,}|AKIA[0-9A-Z]{16}|AIza[\w-]{30,})",
        ),
        ("token", ["eyj"], r"(?<![\w-])(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"),
        ("token", ["bearer "], r"\b[Bb]earer +((?=[\w.~+/=-]{0,80}\d)[\w.~+/=-]{8,})"),
        ("token", ["hooks.slack.com"], r"hooks\.slack\.com/services/(\w+/\w+/\w{16,})"),
        ("password", ["@"], r"://[^\s/:@]{0,200}:([^\s/@{}]{1,200})@"),
        (
            "key",
            ["key=", "token=", "secret=", "password=", "signature=", "sig="],
            r"(?i)[?&](?:api[_-]?key|(?:access_|auth_|api_)?token|(?:client_)?secret|password|sig(?:nature)?)"
            r"=([^\s&#\"'{}]{6,})",
        ),
        (
            "password",
            ["passw", "passphrase", "passcode", "secret", "api_key", "apikey", "api key", "token"],
            r"(?i)(?:pass(?:word|wd|phrase|code)|secret|api[_ ]?key|token)[\"']?(?: is| ?[:=]) ?([\"'])([^\s\"'{}]{4,200})\1",
        ),
        (
            # In prose, a word is taken for a password only if it has both a letter and a digit.
            "password",
            ["passw", "passphrase", "passcode", "api key"],
            r"(?i)\b(?:pass(?:word|phrase|code)|api key)(?: is|:)? [\"']?"
            r"((?=[^\s\"']{0,80}\d)(?=[^\s\"']{0,80}[a-z])[^\s\"'{}()\[\]]{5,200}[^\s\"'{}()\[\].,;])(?![^\s]{0,9}[{(\[])",
        ),
    ]
]
_Shapes = list[tuple[str, list[str], re.Pattern[str]]]


@lru_cache(maxsize=4096)
def is_secret_name(name: object) -> bool:
    """Whether a field, header or parameter of this name holds a secret."""
    if not isinstance(name, str):
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name[-80:]).lower()
    return bool(_SECRET_NAME.search(words)) and not _NOT_SECRET_NAME.search(words)


def find_secrets(source: Source) -> list[Secret]:
    """Every literal secret among the document's values, each place once."""
    found: dict[tuple[int, int], Secret] = {}
    if isinstance(source.root, (Map, Seq)):
        _search(source, source.root, (), _shapes_for(source.text), True, found)
    return list(found.values())


def secrets_in_text(text: str) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each secret that can be told by its shape or its neighbours in free text."""
    return _matches(text, _shapes_for(text))


def hide_secrets(text: str) -> str:
    for secret in [text[start:end] for _, start, end in secrets_in_text(text)]:
        text = text.replace(secret, "***")
    return text


def _shapes_for(text: str) -> _Shapes:
    lowered = text.lower()
    present = [(kind, [clue for clue in clues if clue in lowered], pattern) for kind, clues, pattern in _SHAPES]
    return [shape for shape in present if shape[1]]


def _matches(text: str, shapes: _Shapes) -> Iterator[tuple[str, int, int]]:
    taken: set[int] = set()
    lowered = text.lower()
    for kind, clues, pattern in shapes:
        for match in pattern.finditer(text) if any(clue in lowered for clue in clues) else ():
            start, end = match.span(pattern.groups)
            if taken.isdisjoint(range(start, end)) and not _PLACEHOLDER.fullmatch(text, start, end):
                taken.update(range(start, end))
                yield kind, start, end


def _search(
    source: Source,
    node: Any,
    path: tuple[Any, ...],
    shapes: _Shapes,
    by_name: bool,
    found: dict[tuple[int, int], Secret],
) -> None:
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, (dict, list)):
            _search(source, value, (*path, key), shapes, by_name and key not in _DESCRIPTIONS, found)
            continue
        name = key
        if key == "default_value" and node.get("workflow_parameter_type") != "credential_id":
            name = node["key"] if isinstance(node.get("key"), str) else key
        if by_name and is_secret_name(name) and (literal := _literal(source, node, key)):
            parts = [(_kind(name), literal)]
        elif shapes and isinstance(value, str) and len(value) > 10:
            parts = [(kind, value[start:end]) for kind, start, end in _matches(value, shapes)]
        else:
            continue
        for kind, part in dict.fromkeys(parts):
            for secret in _locate(source, node, (*path, key), kind, part):
                found.setdefault((secret.start, secret.end if secret.exact else hash(part)), secret)


def _literal(source: Source, node: Any, key: Any) -> str:
    value = node[key]
    if type(value) in (int, float):
        return source.spelling(node, key) or str(value)
    if not isinstance(value, str) or _TEMPLATE.search(value):
        return ""
    scheme = _SCHEME.match(value)
    value = value[scheme.end() if scheme else 0 :].strip()
    return "" if _PLACEHOLDER.fullmatch(value) else value


def _kind(name: str) -> str:
    lowered = name.lower()
    kinds = {"authorization": "authorization header", "cookie": "cookie", "pass": "password", "pwd": "password"}
    kinds |= {"token": "token", "key": "key"}
    return next((kind for clue, kind in kinds.items() if clue in lowered), "secret")


def _locate(source: Source, node: Any, path: tuple[Any, ...], kind: str, value: str) -> Iterator[Secret]:
    span = source.scalar_span(node, path[-1])
    if span is None:
        return
    start = source.text.find(value, span.start, span.end)
    if start < 0:
        yield Secret(path, kind, value, span.start, span.end, exact=False)
    while start >= 0:
        yield Secret(path, kind, value, start, start + len(value), exact=True)
        start = source.text.find(value, start + len(value), span.end)
