"""Reads single values of Skyvern's JSON. One that is missing or of another type counts as empty."""

from typing import Any

from workflow_copilot.json_input import Json


def as_text(value: object) -> str:
    if not isinstance(value, str):
        return ""
    # JSON can spell half of a surrogate pair, which no protobuf string can hold.
    return value if value.isascii() else value.encode(errors="replace").decode()


def as_mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
