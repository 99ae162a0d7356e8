"""Values that Skyvern stores and does not show."""

from typing import Any

MASK = "***"
"""What Skyvern shows in place of a header's value."""


def matches_shown(one: Any, other: Any) -> bool:
    """Whether two settings may be equal, where a mask in either stands for any value."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(matches_shown(value, other[key]) for key, value in one.items())
    return bool(one == other) or (MASK in (one, other) and None not in (one, other))
