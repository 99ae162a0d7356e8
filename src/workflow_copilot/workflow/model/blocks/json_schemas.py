"""Finds what makes a JSON Schema invalid. A part whose value is not known, such as a template, is never at fault."""

from typing import Any

from ...document.tree import plain
from ...wording import Path, escaped

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_JSON = (dict, list, str, int, float, type(None))


def schema_fault(schema: Any) -> tuple[Path, str] | None:
    """Return the path of the first fault in a schema, and the validator's words for it, or None if it has none."""
    if not isinstance(schema, dict) or _is_simple(schema):
        return None
    from jsonschema import Draft202012Validator as Validator

    try:
        validator = Validator(Validator.META_SCHEMA, format_checker=Validator.FORMAT_CHECKER)
        error = next((error for error in validator.iter_errors(plain(schema)) if _is_known(error.instance)), None)
    except (RecursionError, TypeError, OverflowError):
        return (), "it cannot be read"
    if error is None:
        return None
    path = tuple(error.absolute_path)
    if path[-1:] == ("type",) and error.validator == "anyOf":  # The validator would not name the choices.
        return path, f"{escaped(repr(error.instance)[:200])} is not one of the types {', '.join(_TYPES)}"
    return path, escaped(error.message[:200])


def _is_known(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, _JSON) and all(map(_is_known, inner))


def _is_simple(schema: object) -> bool:
    """Return whether a JSON Schema is valid and has only common keywords, so the slow validator can be skipped."""
    if not isinstance(schema, dict):
        return False
    for keyword, value in schema.items():
        match keyword, value:
            case "type", str() if value in _TYPES:
                pass
            case "type", [str(name), "null"] if name in _TYPES[:-1]:
                pass
            case ("title" | "description" | "format", str()) | ("enum", list()) | ("additionalProperties", bool()):
                pass
            case "properties", dict() if all(map(_is_simple, value.values())):
                pass
            case "items", dict() if _is_simple(value):
                pass
            case "required", list() if all(type(name) is str for name in value) and len(set(value)) == len(value):
                pass
            case _ if isinstance(value, _JSON):
                return False
    return True
