"""The one reader of JSON from a client or a model."""

import json
from typing import Any

from workflow_copilot.errors import invalid

Json = dict[str, Any]
"""A JSON object."""

MAX_DEPTH = 64


def parse_value(text: str, *, allow_nan: bool = False, any_depth: bool = False, only_check: bool = False) -> Any:
    """Raises ValueError, with a message that follows the name of what held `text`.

    By default, the value can be stored, sent on and walked by recursion. The options are for fields that have
    always taken more. `only_check` is for a text that is kept as it is: any number or character will do, and the
    value is good only for its type.
    """
    try:
        if only_check:
            value = json.loads(text, parse_int=len, parse_constant=int)  # int() refuses NaN.
        else:
            value = json.loads(text)
            json.dumps(value, allow_nan=allow_nan, ensure_ascii=False).encode()  # NaN and lone surrogates do parse.
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    except ValueError:
        raise ValueError("holds a number or character that JSON cannot") from None
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if not any_depth and _depth(value) > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    return value


def parse_object(text: str, **options: bool) -> Json:
    if not isinstance(value := parse_value(text, **options), dict):
        raise ValueError("must be a JSON object")
    return value


def read_value(field: str, text: str, **options: bool) -> Any:
    """`parse_value` for a field of a request. Raises ServiceError."""
    try:
        return parse_value(text, **options)
    except ValueError as problem:
        raise invalid(field, str(problem)) from None


def read_object(field: str, text: str, **options: bool) -> Json:
    """`parse_object` for a field of a request. Raises ServiceError."""
    try:
        return parse_object(text, **options)
    except ValueError as problem:
        raise invalid(field, str(problem)) from None


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while collections := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [item for outer in collections for item in (outer.values() if isinstance(outer, dict) else outer)]
    return depth
