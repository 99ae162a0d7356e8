"""Finds and hides the secrets in JSON data, such as a run's inputs and outputs."""

import json
import re
from typing import Any

from ..limits import DEPTH_CEILING
from .fields import NOTHING_AROUND, Around, holds_secret
from .patterns import find_tokens, with_clues
from .redact import REDACTED, Redactor
from .tables import secrets_in_rows
from .tokens import Token, replace_tokens, secrets_named, without_overlaps

_MASK = re.compile(r"__MASKED_(?>(?:[A-Za-z0-9]++_)+)_")


def parse(text: str) -> Any:
    """The object or list that a text of JSON stands for, or else the text."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text


def secrets_in(*values: Any) -> set[str]:
    """Those that can be told by their keys or their shape, also in JSON that is inside a string."""
    found: set[str] = set()
    texts: set[str] = set()

    def visit(value: Any, mapping: dict[Any, Any], key: str, around: Around, depth: int) -> None:
        if depth > DEPTH_CEILING or value is None or isinstance(value, bool):
            return
        if isinstance(value, dict):
            inside = around.inside(mapping, key)
            for name, item in value.items():
                if len(str(name)) > 19:
                    visit(name, {}, "", NOTHING_AROUND, depth + 1)
                visit(item, value, str(name), inside, depth + 1)
        elif isinstance(value, list):
            if value and all(isinstance(item, list) for item in value):
                found.update(secrets_in_rows(value))
            for item in value:
                visit(item, mapping, key, around, depth + 1)
        elif isinstance(value, str) and (inner := parse(value)) is not value:
            visit(inner, mapping, key, around, depth + 1)
        elif holds_secret(mapping, key, text := str(value), around):
            found.update(text[start:end] for start, end, _ in _tokens_in(value, mapping, key, around))
        else:
            texts.add(text)

    for data in values:
        visit(data, {}, "", NOTHING_AROUND, 0)
    others = list(texts)  # Their keys say nothing of them, and one search rules out nearly all.
    for text in (others[index] for index in with_clues(others)):
        found.update(text[start:end] for start, end, _ in find_tokens(text))
    return found


def redact_data(data: Any, redactor: Redactor, *, keep_types: bool = True) -> Any:
    """A copy of the same structure and types, without those secrets and the redactor's.

    In a string, each is replaced by a mark. A number that is one becomes zero, or without `keep_types` the mark.
    What is nested too deeply becomes null.
    """

    def copy(value: Any, mapping: dict[Any, Any], key: str, around: Around, depth: int) -> Any:
        if depth > DEPTH_CEILING or value is None:
            return None
        if isinstance(value, list):
            return [copy(item, mapping, key, around, depth + 1) for item in value]
        if isinstance(value, dict):
            inside = around.inside(mapping, key)
            result: dict[Any, Any] = {}
            for number, (name, item) in enumerate(value.items(), 1):
                shown = redactor.redact(name) if isinstance(name, str) and redactor.find(name) else name
                shown = f"{shown}{number}" if shown in result else shown  # Two keys may be secrets.
                result[shown] = copy(item, value, str(name), inside, depth + 1)
            return result
        tokens = _tokens_in(value, mapping, key, around)
        if isinstance(value, str):
            return redactor.redact(replace_tokens(value, tokens, REDACTED))
        if isinstance(value, bool) or not (tokens or str(value) in redactor.values):
            return value
        return type(value)() if keep_types else REDACTED

    return copy(data, {}, "", NOTHING_AROUND, 0)


def matches_redacted(recorded: Any, actual: Any) -> bool:
    """Whether two JSON values are equal, if each mask in `recorded` stands for any text at its place."""
    if isinstance(recorded, dict):
        if not isinstance(actual, dict) or len(recorded) != len(actual):
            return False
        # Masked keys can be paired only by their order.
        masked, others = [k for k in recorded if k not in actual], [k for k in actual if k not in recorded]
        pairs = {key: key for key in recorded} | dict(zip(masked, others, strict=True))
        return all(matches_redacted([key, recorded[key]], [other, actual[other]]) for key, other in pairs.items())
    if isinstance(recorded, list):
        return (
            isinstance(actual, list) and len(recorded) == len(actual) and all(map(matches_redacted, recorded, actual))
        )
    if isinstance(recorded, str) and _MASK.search(recorded):
        return type(actual) in (str, int, float) and _has_parts(str(actual), _MASK.split(recorded))
    return bool(recorded == actual) and isinstance(recorded, bool) == isinstance(actual, bool)


def _has_parts(text: str, parts: list[str]) -> bool:
    """Whether the text is these parts, with something between each two. A pattern would backtrack."""
    first, *middle, last = parts
    position = len(first)
    for part in middle:
        if (start := text.find(part, position + 1)) < 0:
            return False
        position = start + len(part)
    return text.startswith(first) and text.endswith(last) and position < len(text) - len(last)


def _tokens_in(value: Any, mapping: dict[Any, Any], key: str, around: Around) -> list[Token]:
    if isinstance(value, bool | None):
        return []
    text = str(value)
    named = secrets_named(key, text) if holds_secret(mapping, key, text, around) else []
    return without_overlaps(named + find_tokens(text))
