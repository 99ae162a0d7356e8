"""Finds the secrets that are written out in a workflow's values. What counts as one is decided in `tokens`."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from .source import Source
from .tokens import CLUES, find_tokens, names_a_secret, secrets_named
from .tree import Map, Seq

_Slot = tuple[tuple[Any, ...], Any, Any]
"""The path to a container, the container, and a key in it."""

# Their keys are names of fields or of errors, and their values describe those.
_DESCRIPTIONS = frozenset(["data_schema", "json_schema", "export_data_schema", "error_code_mapping", "column_mapping"])
_NAMES = frozenset(["block_type", "label", "next_block_label", "key", "parameter_type", "workflow_parameter_type"])


@dataclass(frozen=True)
class Secret:
    path: tuple[Any, ...]
    """Keys and indexes from the top of the document to the scalar that holds it."""
    value: str
    """The secret itself, which may be only a part of the scalar."""
    start: int
    end: int
    """Its offsets in `Source.text`, or the whole scalar's if escapes or folding hide it there."""


def is_secret_name(name: object) -> bool:
    """Whether a field, header or parameter of this name holds a secret."""
    return isinstance(name, str) and names_a_secret(name)


def find_secrets(source: Source) -> list[Secret]:
    """Every literal secret, in the order of the text. Templates and credential ids are not secrets."""
    named: list[_Slot] = []
    texts: list[_Slot] = []
    if isinstance(source.root, (Map, Seq)):
        _collect(source.root, (), named, texts)
    found: list[Secret] = []
    for slot in named:
        _, container, key = slot
        value = container[key]
        text = value if isinstance(value, str) else source.spelling(container, key) or str(value)
        if tokens := secrets_named(str(key), text):
            found += _locate(source, slot, [text[token.start : token.end] for token in tokens])
        elif isinstance(value, str):
            texts.append(slot)
    for slot in _with_clues(texts):
        _, container, key = slot
        tokens = find_tokens(container[key], is_code=key == "code")
        found += _locate(source, slot, [container[key][token.start : token.end] for token in tokens])
    # An alias brings the same place again.
    return sorted({(secret.start, secret.value): secret for secret in reversed(found)}.values(), key=lambda s: s.start)


def hide_secrets(text: str) -> str:
    """Free text without the secrets that can be told by their shape or by the words before them."""
    for start, end, _ in reversed(find_tokens(text)) if not text.isidentifier() or len(text) > 19 else ():
        text = f"{text[:start]}***{text[end:]}"
    return text


def _collect(node: Any, path: tuple[Any, ...], named: list[_Slot], texts: list[_Slot]) -> None:
    list_name = path[-1] if type(node) is Seq and path else None
    for key, value in node.items() if type(node) is Map else enumerate(node):
        kind = type(value)
        if kind is Map or kind is Seq:
            _collect(value, (*path, key), [] if key in _DESCRIPTIONS else named, texts)
        elif key in _NAMES and kind is str and len(value) < 20:
            continue
        elif is_secret_name(_parameter_key(node) if key == "default_value" else list_name or key):
            named += [(path, node, key)] if value is not None and kind is not bool else []
        elif kind is str and len(value) > 7:
            texts.append((path, node, key))


def _parameter_key(parameter: Map) -> str:
    key = parameter.get("key")
    return key if isinstance(key, str) and parameter.get("workflow_parameter_type") != "credential_id" else ""


def _with_clues(slots: list[_Slot]) -> Iterator[_Slot]:
    """The texts that are worth searching for tokens, which is slow."""
    texts = [container[key].lower() for _, container, key in slots]
    everything, ends = "".join(texts), list(accumulate(map(len, texts)))
    found = set()
    for clue in CLUES:
        offset = everything.find(clue)
        while offset >= 0:
            index = bisect_right(ends, offset)
            found.add(index)
            offset = everything.find(clue, ends[index])
    return (slots[index] for index in sorted(found))


def _locate(source: Source, slot: _Slot, values: list[str]) -> Iterator[Secret]:
    path, container, key = slot
    span = source.scalar_span(container, key)
    assert span, "the source's own data has positions"
    position = span.start
    for value in values:
        start = source.text.find(value, position, span.end)
        position = start + len(value) if start >= 0 else span.end
        yield Secret((*path, key), value, start if start >= 0 else span.start, position)
