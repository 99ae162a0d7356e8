"""Pages of lists. A token is the sort key of the last item shown."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from workflow_copilot.errors import invalid

DEFAULT_SIZE = 50
MAX_SIZE = 200
LAST = 2**62
"""Sorts after every time, position and version."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class PageRequest:
    size: int = 0
    token: str = ""

    @property
    def limit(self) -> int:
        """How many rows to ask for: one more than fit, to learn whether a next page exists."""
        return min(self.size or DEFAULT_SIZE, MAX_SIZE) + 1

    def cursor(self, *start: int | str) -> list[Any]:
        """The token's key, which must be shaped like `start`; or `start`, on the first page."""
        if not self.token:
            return list(start)
        try:
            key = json.loads(base64.urlsafe_b64decode(self.token))
        except (ValueError, RecursionError):
            key = None
        if not isinstance(key, list) or list(map(type, key)) != list(map(type, start)) or not all(map(_bindable, key)):
            raise invalid("page_token", "is not a token from this list")
        return key

    def cut(self, rows: Sequence[Item], key: Callable[[Item], Sequence[int | str]]) -> tuple[Sequence[Item], str]:
        """The rows that fit, and the next page's token."""
        if len(rows) < self.limit:
            return rows, ""
        return rows[:-1], token(*key(rows[-2]))


def token(*key: int | str) -> str:
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode()


def _bindable(part: int | str) -> bool:
    return part.isprintable() if isinstance(part, str) else abs(part) <= LAST
