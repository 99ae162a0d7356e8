"""Describes the workflow format as JSON Schema, for editors. The schema covers fields, but not links or data flow."""

from collections.abc import Mapping
from typing import Any

from ..format.schema import BLOCK_TYPES, DEFINITION, PARAMETER_TYPES, WORKFLOW, Field, FieldKind, Shape
from ..model.blocks import BLOCKS
from ..model.blocks.row import BlockType
from .guide import PARAMETERS, About, field_summary

Schema = dict[str, Any]

_KINDS: dict[FieldKind, Schema] = {
    FieldKind.TEXT: {"type": "string"},
    FieldKind.INTEGER: {"type": "integer"},
    FieldKind.NUMBER: {"type": "number"},
    FieldKind.BOOLEAN: {"type": "boolean"},
    FieldKind.MAP: {"type": "object"},
    FieldKind.TEXT_MAP: {"type": "object", "additionalProperties": {"type": "string"}},
    FieldKind.LIST: {"type": "array"},
    FieldKind.TEXT_LIST: {"type": "array", "items": {"type": "string"}},
    FieldKind.BLOCKS: {"type": "array", "items": {"$ref": "#/definitions/block"}},
    FieldKind.PARAMETERS: {"type": "array", "items": {"$ref": "#/definitions/parameter"}},
    FieldKind.ANY: {},
}
_BOUNDS = {FieldKind.INTEGER: ("minimum", "maximum"), FieldKind.TEXT: ("minLength", "maxLength")}


def json_schema() -> Schema:
    """Return the schema in draft 7, which editors know. It allows unknown fields, which a newer Skyvern may have."""
    parameter_types = {name: shape for name, shape in PARAMETER_TYPES.items() if name != "output"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Skyvern workflow",
        **_object(WORKFLOW),
        "definitions": {
            "block": _one_of_types("block_type", BLOCK_TYPES, BLOCKS),
            "parameter": _one_of_types("parameter_type", parameter_types, PARAMETERS),
        },
    }


def _one_of_types(tag: str, shapes: dict[str, Shape], abouts: Mapping[str, About | BlockType]) -> Schema:
    """Return the schema of a mapping whose `tag` field names its type.

    With `if` and `then`, an editor reports only the faults for the type that is written, and not for all the others.
    """
    return {
        "type": "object",
        "required": [tag],
        "properties": {tag: {"enum": list(shapes), "enumDescriptions": [abouts[name].purpose for name in shapes]}},
        "allOf": [
            {"if": {"required": [tag], "properties": {tag: {"const": name}}}, "then": _object(shape)}
            for name, shape in shapes.items()
        ],
    }


def _object(shape: Shape) -> Schema:
    properties = {name: _field(field) for name, field in shape.fields.items()}
    return {"type": "object", "required": list(shape.required), "properties": properties}


def _field(field: Field) -> Schema:
    options = [_kind(kind, field) for kind in field.kinds] + [{"type": "null"}] * field.nullable
    return {"description": field_summary(field), **(options[0] if len(options) == 1 else {"anyOf": options})}


def _kind(kind: FieldKind, field: Field) -> Schema:
    if kind in (FieldKind.OBJECT, FieldKind.OBJECTS):
        inner = _object(field.shape or DEFINITION)
        schema = inner if kind is FieldKind.OBJECT else {"type": "array", "items": inner}
    else:
        schema = {"enum": list(field.choices)} if field.choices and kind is FieldKind.TEXT else _KINDS[kind]
    bounds = zip(_BOUNDS.get(kind, ("minItems", "maxItems")), field.bounds or (), strict=False)
    return schema | {name: bound for name, bound in bounds if bound is not None}
