"""Parses untrusted JSON. It rejects NaN, lone surrogates and deep nesting, which would break later code."""

import json
from typing import Any

from workflow_copilot.errors import invalid

Json = dict[str, Any]
"""A JSON object."""

MAX_DEPTH = 64


def parse_value(text: str) -> Any:
    """Parse JSON. Raises ValueError with a message such as "is nested too deeply", to put after a field's name."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # Python parses NaN and lone surrogates.
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    except ValueError:
        raise ValueError("holds NaN, a number that is too large, or half of a surrogate pair") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if _depth(value) > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    return value


def parse_object(text: str) -> Json:
    """Parse a JSON object. Raises ValueError, as `parse_value` does."""
    if not isinstance(value := parse_value(text), dict):
        raise ValueError("must be a JSON object")
    return value


def read_value(field: str, text: str) -> Any:
    """Parse the JSON in a request's field. Raises a ServiceError that names the field."""
    try:
        return parse_value(text)
    except ValueError as problem:
        raise invalid(field, str(problem)) from None


def read_object(field: str, text: str) -> Json:
    """Parse the JSON object in a request's field. Raises a ServiceError that names the field."""
    try:
        return parse_object(text)
    except ValueError as problem:
        raise invalid(field, str(problem)) from None


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while collections := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [item for outer in collections for item in (outer.values() if isinstance(outer, dict) else outer)]
    return depth
