"""Values that Skyvern stores and does not show."""

from typing import Any

MASK = "***"
"""What Skyvern shows in place of a header's value."""
ENCRYPTED = "skyvern_enc:"
"""How a block's password begins, on a Skyvern that encrypts them. It takes such a value back as it is."""


def is_masked(value: Any) -> bool:
    return isinstance(value, str) and (value == MASK or value.startswith(ENCRYPTED))


def matches_shown(one: Any, other: Any) -> bool:
    """Whether two values may be equal, where a hidden part of either stands for any text."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(matches_shown(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(matches_shown, one, other))
    return bool(one == other) or (
        isinstance(one, str) and isinstance(other, str) and (is_masked(one) or is_masked(other))
    )
