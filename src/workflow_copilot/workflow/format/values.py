"""Decides whether a value is valid for a field, and what Skyvern converts it to."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .schema import TRUE_WORDS, Field, FieldKind

PLACEHOLDER = re.compile(r"__MASKED_\w+__")
"""A masked secret. The secret may be of any type, so its placeholder is a valid default for every type."""
_FALSE = frozenset(["0", "off", "f", "false", "n", "no"])
_LISTS = frozenset([FieldKind.LIST, FieldKind.TEXT_LIST, FieldKind.OBJECTS, FieldKind.BLOCKS, FieldKind.PARAMETERS])
_MAPS = frozenset([FieldKind.MAP, FieldKind.TEXT_MAP, FieldKind.OBJECT])


class Violation(NamedTuple):
    """A value that Skyvern refuses in a field, because of its type, its range or the field's choices."""

    steps: tuple[Any, ...]
    """The path from the field to the value, if the value is inside a list or mapping."""
    value: Any
    wanted: FieldKind | None
    """The kind that the value should be, or None if its kind is right but it is out of bounds or not a choice."""
    is_key: bool = False


def violations(field: Field, value: Any) -> Iterator[Violation]:
    kind = field.kinds[0]
    if kind is FieldKind.ANY:
        return
    if isinstance(value, (dict, list)):
        kinds = _MAPS if isinstance(value, dict) else _LISTS
        fitting = kind if kind in kinds else next((other for other in field.kinds if other in kinds), None)
        if fitting is None:
            yield Violation((), value, kind)
        elif isinstance(value, dict):
            yield from _entry_violations(fitting, value)
        elif field.bounds and len(value) < field.bounds[0]:
            yield Violation((), value, None)
        elif fitting is not FieldKind.LIST:
            item_type, wanted = (str, FieldKind.TEXT) if fitting is FieldKind.TEXT_LIST else (dict, FieldKind.OBJECT)
            yield from (
                Violation((i,), item, wanted) for i, item in enumerate(value) if not isinstance(item, item_type)
            )
        return
    read = coerce(field, value)
    if read is None:
        yield Violation((), value, kind)
    elif field.choices and read not in field.choices:
        yield Violation((), value, None)
    elif field.bounds:
        size, (least, most) = len(read) if isinstance(read, str) else read, field.bounds
        if size < least or (most is not None and size > most):
            yield Violation((), value, None)


def _entry_violations(kind: FieldKind, value: dict[Any, Any]) -> Iterator[Violation]:
    for key, item in value.items() if kind is not FieldKind.OBJECT else ():
        if type(key) is not str:
            yield Violation((key,), key, FieldKind.TEXT, is_key=True)
        if kind is FieldKind.TEXT_MAP and type(item) is not str:
            yield Violation((key,), item, FieldKind.TEXT)


def coerce(field: Field, value: Any) -> Any:
    """Convert a scalar to the field's type as Skyvern does, such as "2" to 2. Return None if that is impossible."""
    kind = field.kinds[0]
    if kind is FieldKind.BOOLEAN:
        return as_boolean(value)
    if kind is FieldKind.INTEGER:
        return value if type(value) is int else None if field.strict else as_integer(value)
    if kind is FieldKind.NUMBER:
        try:
            return float(value) if not isinstance(value, str) or value.isascii() else None
        except (TypeError, ValueError, OverflowError):
            return None
    return value if isinstance(value, str) and FieldKind.TEXT in field.kinds else None


def as_boolean(value: Any) -> bool | None:
    if isinstance(value, str):
        return True if value.lower() in TRUE_WORDS else False if value.lower() in _FALSE else None
    return bool(value) if value in (0, 1) else None


def as_integer(value: Any) -> int | None:
    if isinstance(value, str):
        match = re.fullmatch(r"([-+]?[0-9](?:_?[0-9]){0,100})(?:\.0+)?", value.strip())
        return int(match[1]) if match else None
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**63 else None
    return int(value) if isinstance(value, int) else None


def cast_default(parameter_type: Any, value: Any) -> Any:
    """Return a workflow parameter's default as Skyvern stores it. Raise ValueError if Skyvern refuses it."""
    if value is None or (isinstance(value, str) and PLACEHOLDER.fullmatch(value)):
        return value
    try:
        if parameter_type == "string":
            return str(value)
        if parameter_type == "integer":
            return int(value)
        if parameter_type == "float":
            return float(value)
        if parameter_type == "boolean":
            return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    except (TypeError, KeyError, OverflowError) as error:
        raise ValueError(str(error)) from None
    return json.loads(json.dumps(value)) if parameter_type == "json" else value
