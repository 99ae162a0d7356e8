"""Says what Skyvern demands of the records and the schema that it writes to a Parquet file."""

import json
from typing import Any

from ...wording import Path, format_path, quote
from ..parts import Block
from ..paths import path_of
from ..shapes import FILE_FIELDS, NUMBER, SAVED_FILE_FIELDS, TEXT, TEXTS, record
from ..templates import is_one_expression
from .row import Demand, Ending, Situation, Unmet

EXPORT = record(**SAVED_FILE_FIELDS, **FILE_FIELDS, format=TEXT, compression=TEXT, row_count=NUMBER, columns=TEXTS)
"""The shape of the result that describes an exported file."""

_SIMPLE_TYPES = ("string", "integer", "number", "boolean")
_A_TABLE = "write {type: array, items: {type: object, properties: {NAME: {type: string}}}}"


def _exports(block: Block) -> bool:
    return block.type == "data_export" or block.flag("export_enabled")


def list_of_records(field: str, ending: Ending) -> Demand:
    """Demand that a field, if it is filled, renders as a JSON list."""

    def test(now: Situation) -> Unmet | None:
        written, text = now.block.text(field), now.value(field)
        if not written or not _exports(now.block):
            return None
        advice = "give a list of mappings, as in {{ rows }}"
        if isinstance(text, str):
            fault = f"gets {quote(text)} as its {field}, which is not a list in JSON"
            # An extraction whose export_records comes out empty exports what it read.
            is_left_out = not text and now.block.type == "extraction"
            return Unmet((field,), fault, advice) if records_in(text) is None and not is_left_out else None
        if not is_one_expression(written):
            return None
        expression = written.strip()[2:-2].strip("- ")
        if expression.replace(" ", "").endswith("|json"):
            return Unmet((field,), f'has "| json" in its {field}, which works only in a request', 'write "| tojson"')
        shape = now.workflow.shapes.of_path(path_of(expression), now.block)
        if shape.type in ("object", "number", "boolean"):
            return Unmet((field,), f"has {quote(written)} as its {field}, which is {shape.in_words}", advice)
        return None

    return Demand(f"{field} must render as a JSON list of mappings.", test, "invalid-export", ending)


def records_in(text: str) -> list[Any] | None:
    try:
        records = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return records if isinstance(records, list) else None


def table_schema(field: str, ending: Ending) -> Demand:
    """Demand that a field is a JSON Schema from which Skyvern can make a table's columns."""

    def test(now: Situation) -> Unmet | None:
        schema = now.value(field)
        if not _exports(now.block) or not isinstance(schema, dict):
            return None  # The rule on incomplete blocks reports a schema that is missing.
        if _type_of(schema) != "array" or _type_of(schema.get("items")) != "object":
            return Unmet((field,), f"has a {field} that does not describe a list of mappings", _A_TABLE)
        return _bad_column(schema, (field,))

    in_words = f"{field} must be an array of objects; each property needs one type, each object its properties."
    return Demand(in_words, test, "invalid-export", ending)


def _type_of(schema: Any) -> Any:
    """Return a schema's one type besides null, or else None."""
    written = schema.get("type") if isinstance(schema, dict) else None
    others = [name for name in written if name != "null"] if isinstance(written, list) else [written]
    return others[0] if len(others) == 1 else None


def _bad_column(schema: Any, at: Path) -> Unmet | None:
    kind = _type_of(schema)
    if kind == "array":
        return _bad_column(schema.get("items"), (*at, "items"))
    if kind == "object":
        columns = schema.get("properties")
        if not columns or not isinstance(columns, dict):
            return Unmet(at, f"has no properties in {format_path(at)}", "list each of them with its type")
        return next(filter(None, (_bad_column(one, (*at, "properties", name)) for name, one in columns.items())), None)
    if kind in _SIMPLE_TYPES:
        return None
    advice = f"write {{type: ...}} with one of {', '.join(_SIMPLE_TYPES)}, array or object"
    return Unmet(at, f"has no type that Parquet can store in {format_path(at)}", advice)
