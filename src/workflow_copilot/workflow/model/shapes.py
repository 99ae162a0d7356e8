"""Describes what is known of a value before a run: its type, its fields and its items."""

import contextlib
import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_COMBINING_KEYWORDS = ("allOf", "anyOf", "oneOf", "$ref", "if", "prefixItems")
_HOLDING_A_SCHEMA = ("type", "properties", "items", "schema", "not", *_OPEN_KEYWORDS, *_COMBINING_KEYWORDS)
_TYPES = {name: name for name in ("string", "number", "boolean", "array", "object")} | {"integer": "number"}
_IN_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "number": "a number",
    "boolean": "true or false",
}


class ValueShape(NamedTuple):
    """What is known of a value before a run: its JSON type, its fields and its items."""

    type: str = ""
    """The JSON type: string, number, boolean, array or object, or "" if unknown. Any value may also be null."""
    fields: Mapping[str, "ValueShape"] = MappingProxyType({})
    occasional: Mapping[str, "ValueShape"] = MappingProxyType({})
    """The fields that only some runs give. In those runs, even a value of another type is a mapping."""
    is_closed: bool = False
    """Whether a mapping has no fields but those listed."""
    item: "ValueShape | None" = None
    """The shape of each item of a list, or of each unlisted field of a mapping."""
    origin: str = ""
    """The field of the block that declares this shape, such as data_schema, or "" if Skyvern fixes it."""
    meaning: str = ""
    """What the value stands for, where that tells it from others of its type."""

    @property
    def in_words(self) -> str:
        """The type in plain words for a message, such as "a list". The type must be known."""
        return _IN_WORDS[self.type]

    @property
    def is_http_result(self) -> bool:
        return "request_method" in self.fields and not self.origin

    def with_field(self, name: str, shape: "ValueShape") -> "ValueShape":
        return self._replace(fields={**self.fields, name: shape})

    def at(self, step: str | int) -> "ValueShape | None":
        """Return the shape of a field or item, or None if it is sure to be missing."""
        if not self.type:
            return UNKNOWN
        if isinstance(step, int):
            return {"array": self.item or UNKNOWN, "string": TEXT}.get(self.type)
        if self.type != "object":
            return self.occasional.get(step)
        return self.fields.get(step) or self.occasional.get(step) or (None if self.is_closed else self.item or UNKNOWN)


UNKNOWN = ValueShape()
TEXT = ValueShape("string")
NUMBER = ValueShape("number")
BOOLEAN = ValueShape("boolean")
MAPPING = ValueShape("object")
LIST = ValueShape("array")
TEXTS = ValueShape("array", item=TEXT)

EXTRACTED = "extracted_information"
"""The field of a task's result that holds the data which it read."""


def record(occasional: Mapping[str, ValueShape] | None = None, /, **fields: ValueShape) -> ValueShape:
    """Return the shape of a mapping that has these fields and no others."""
    return ValueShape("object", fields, occasional or {}, is_closed=True)


def list_of(item: ValueShape) -> ValueShape:
    return ValueShape("array", item=item)


def from_schema(schema: Any, origin: str) -> ValueShape:
    """Return the shape that a JSON Schema describes. The schema may be a string of JSON."""
    if isinstance(schema, str):
        with contextlib.suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    return _from_schema({"properties": schema} if _is_only_properties(schema) else schema, origin, depth=0)


def _is_only_properties(schema: Any) -> bool:
    """Whether a schema leaves out its outer object, as `{orders: {type: array}}` does. A model still follows it."""
    if not isinstance(schema, dict) or not schema.keys().isdisjoint(_HOLDING_A_SCHEMA):
        return False
    return all(isinstance(inner, dict) and isinstance(inner.get("type"), str) for inner in schema.values())


def _from_schema(schema: Any, origin: str, depth: int) -> ValueShape:
    if not isinstance(schema, dict) or depth > 20 or not schema.keys().isdisjoint(_COMBINING_KEYWORDS):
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
        is_open = any(schema.get(word) not in (None, False) for word in _OPEN_KEYWORDS) or any("{" in n for n in fields)
        return ValueShape("object", fields, is_closed=not is_open, origin=origin)
    return ValueShape(json_type, origin=origin)


FILE_URL = ValueShape("string", meaning="a file's URL")
FILE_PATH = ValueShape("string", meaning="a file's path")
FILE_NAME = ValueShape("string", meaning="a file's name")
SAVED_FILE = record(
    url=FILE_URL,
    checksum=TEXT,
    filename=FILE_NAME,
    file_size=NUMBER,
    modified_at=ValueShape(meaning="a Python datetime, which `tojson` and so a loop's reference refuse"),
    artifact_id=TEXT,
)
FILE_FIELDS = {"downloaded_files": list_of(SAVED_FILE), "downloaded_file_urls": list_of(FILE_URL)}
"""The fields in which a result lists the files that its block downloaded."""
DOWNLOAD_FIELDS = FILE_FIELDS | {"downloaded_file_artifact_ids": TEXTS}
SAVED_FILE_FIELDS = {"file_path": FILE_PATH, "file_name": FILE_NAME, "file_size": NUMBER}
ARTIFACT_FIELDS = {"artifact_uri": FILE_URL, "artifact_url": FILE_URL}
