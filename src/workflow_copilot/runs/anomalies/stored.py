"""The stored form of profiles and baselines: a version, and then JSON."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

from pydantic import TypeAdapter

_VERSION = b"1"
"""Raise this when a trait or a field changes its meaning. What is stored then reads as empty, and is learned again."""

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Stored:
    def to_bytes(self) -> bytes:
        return _VERSION + _adapter(type(self)).dump_json(self, exclude_defaults=True)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if not data.startswith(_VERSION + b"{"):
            return cls()
        read: Self = _adapter(cls).validate_json(data[len(_VERSION) :])
        return read
