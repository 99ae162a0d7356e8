"""What is known of a value before a run: its JSON type, its fields and its items."""

import contextlib
import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

_OPEN_WORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_COMBINING_WORDS = ("allOf", "anyOf", "oneOf", "$ref", "if", "prefixItems")
_TYPES = {name: name for name in ("string", "number", "boolean", "array", "object")} | {"integer": "number"}


class ValueShape(NamedTuple):
    type: str = ""
    """string, number, boolean, array or object, or "" if that is not known. Any value may also be null."""
    fields: Mapping[str, "ValueShape"] = MappingProxyType({})
    occasional: Mapping[str, "ValueShape"] = MappingProxyType({})
    """Fields that only some successful runs give."""
    is_closed: bool = False
    """It has no other fields."""
    item: "ValueShape | None" = None
    """Of each item of a list, or each unlisted field of a mapping."""
    origin: str = ""
    """The block's field that this was read from, such as data_schema."""

    def at(self, step: str | int) -> "ValueShape | None":
        """The shape of a field or item. None if it is sure to be missing."""
        if not self.type:
            return UNKNOWN
        if isinstance(step, int):
            return {"array": self.item or UNKNOWN, "string": TEXT}.get(self.type)
        if self.type != "object":
            return None
        return self.fields.get(step) or self.occasional.get(step) or (None if self.is_closed else self.item or UNKNOWN)


UNKNOWN = ValueShape()
TEXT = ValueShape("string")
NUMBER = ValueShape("number")
BOOLEAN = ValueShape("boolean")
MAPPING = ValueShape("object")
LIST = ValueShape("array")


def record(occasional: Mapping[str, ValueShape] | None = None, /, **fields: ValueShape) -> ValueShape:
    """A mapping with these fields and no others."""
    return ValueShape("object", fields, occasional or {}, is_closed=True)


def list_of(item: ValueShape) -> ValueShape:
    return ValueShape("array", item=item)


def from_schema(schema: Any, origin: str) -> ValueShape:
    """What a model gives when it is asked for a JSON Schema, which may be written as JSON in a string."""
    if isinstance(schema, str):
        with contextlib.suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    return _from_schema(schema, origin, depth=0)


def _from_schema(schema: Any, origin: str, depth: int) -> ValueShape:
    if not isinstance(schema, dict) or depth > 20 or not schema.keys().isdisjoint(_COMBINING_WORDS):
        return UNKNOWN
    written, properties = schema.get("type"), schema.get("properties")
    if isinstance(written, list):
        others = [name for name in written if name != "null"]
        written = others[0] if len(others) == 1 else ""
    if written is None and isinstance(properties, dict):
        written = "object"
    json_type = _TYPES.get(written, "") if isinstance(written, str) else ""
    if json_type == "array":
        return ValueShape("array", item=_from_schema(schema.get("items"), origin, depth + 1), origin=origin)
    if json_type == "object" and isinstance(properties, dict) and properties:
        fields = {str(name): _from_schema(inner, origin, depth + 1) for name, inner in properties.items()}
        is_open = any(schema.get(word) not in (None, False) for word in _OPEN_WORDS) or any("{" in n for n in fields)
        return ValueShape("object", fields, is_closed=not is_open, origin=origin)
    return ValueShape(json_type, origin=origin)
