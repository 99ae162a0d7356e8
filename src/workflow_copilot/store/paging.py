"""Pagination of lists. A page token holds the sort key of the last item on the page before."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from workflow_copilot.errors import invalid

DEFAULT_SIZE = 50
MAX_SIZE = 200
LAST = 2**62
"""A number that sorts after every time, position and version."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class PageRequest:
    """The page size and page token that a caller sent."""

    size: int = 0
    token: str = ""

    @property
    def limit(self) -> int:
        """The number of rows to select: one more than fit, to learn whether a next page exists."""
        return min(self.size or DEFAULT_SIZE, MAX_SIZE) + 1

    def cursor(self, *start: int | str) -> list[Any]:
        """Return the sort key in the token, or `start` for the first page. The key must have the types of `start`."""
        if not self.token:
            return list(start)
        try:
            key = json.loads(base64.urlsafe_b64decode(self.token))
        except (ValueError, RecursionError):
            key = None
        has_same_types = isinstance(key, list) and list(map(type, key)) == list(map(type, start))
        if not has_same_types or not all(map(_is_valid_in_sql, key)):
            raise invalid("page_token", "is not a token from this list")
        return list(key)

    def cut(self, rows: Sequence[Item], key: Callable[[Item], Sequence[int | str]]) -> tuple[Sequence[Item], str]:
        """Return the rows that fit on this page, and the next page's token. `key` gives a row's sort key."""
        if len(rows) < self.limit:
            return rows, ""
        return rows[:-1], token(*key(rows[-2]))


def token(*key: int | str) -> str:
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode()


def _is_valid_in_sql(part: int | str) -> bool:
    return part.isprintable() if isinstance(part, str) else abs(part) <= LAST
