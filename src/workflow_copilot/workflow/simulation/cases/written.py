"""A value in a cases file that knows its place, so that each mistake can name its line and field."""

import contextlib
import json
from collections.abc import Collection
from typing import Any, NoReturn

from ...document.source import Source, SourceError
from ...document.tree import span_of
from ...limits import Limits
from ...model.parts import name_at
from ...wording import Path, advice, format_path, nearest, quote


class CaseError(ValueError):
    """A mistake in a case. `field` is a path such as `cases[0].expect.path[2]`, or empty."""

    def __init__(self, line: int, column: int, field: str, message: str) -> None:
        super().__init__(line, column, field, message)
        self.line, self.column, self.field, self.message = line, column, field, message

    def __str__(self) -> str:
        return f"line {self.line}{f', {self.field}' if self.field else ''}: {self.message}"


class Written:
    def __init__(self, source: Source, container: Any, key: Any, path: Path, offset: int) -> None:
        self._source, self._container, self._key, self.path = source, container, key, path
        self.value: Any = container[key]
        span = span_of(container, key)
        self._offset = span.key_start if span else offset

    @property
    def line(self) -> int:
        return self._source.lines.position(self._offset)[0]

    def refuse(self, message: str) -> NoReturn:
        raise CaseError(*self._source.lines.position(self._offset), format_path(self.path), message)

    def expected(self, what: str) -> NoReturn:
        self.refuse(f"this must be {what}, not {'empty' if self.value is None else quote(self.value)}")

    def entries(self) -> dict[str, "Written"]:
        """By each key as it is written: `no` is that word, although YAML reads it as false."""
        if not isinstance(self.value, dict):
            self.expected("a mapping")
        found = {}
        for key in self.value:
            span = None if isinstance(key, str) else span_of(self.value, key)
            name = self._source.text[span.key_start : span.key_end] if span else str(key)
            found[name] = Written(self._source, self.value, key, (*self.path, name), self._offset)
        return found

    def fields(self, allowed: Collection[str]) -> dict[str, "Written"]:
        found = self.entries()
        for name, entry in found.items():
            if name not in allowed:
                entry.refuse(f"{quote(name)} is not a key here{advice(nearest(name, allowed), allowed)}")
        return found

    def items(self) -> list["Written"]:
        if not isinstance(self.value, list):
            self.expected("a list")
        return [Written(self._source, self.value, i, (*self.path, i), self._offset) for i in range(len(self.value))]

    def one_or_more(self) -> list["Written"]:
        if self.value == []:
            self.refuse("this list is empty; give at least one entry")
        return self.items() if isinstance(self.value, list) else [self]

    def text(self) -> str:
        """As it is written, so `007` keeps its zeros."""
        return name_at(self._source, self._container, self._key) or self.expected("text")

    def choice(self, choices: Collection[str], what: str) -> str:
        if (name := self.text()) not in choices:
            self.refuse(f"{quote(name)} is not {what}{advice(nearest(name, choices), choices)}")
        return name

    def data(self) -> Any:
        """As JSON would hold it."""
        if isinstance(self.value, dict):
            return {name: entry.data() for name, entry in self.entries().items()}
        if isinstance(self.value, list):
            return [item.data() for item in self.items()]
        if isinstance(self.value, str) and self._source.is_json and self._source.spelling(self._container, self._key):
            with contextlib.suppress(ValueError):
                return json.loads(self.value)  # YAML takes 1e-07 for text.
        return self.value

    def nearest_to(self, path: Path) -> "Written":
        """The part at that path, or the last on the way to it that there is."""
        part = self
        for step in path:
            steps = range(len(part.value)) if isinstance(part.value, list) else part.value
            if not isinstance(steps, (range, dict)) or step not in steps:
                break
            part = Written(self._source, part.value, step, (*part.path, step), part._offset)
        return part


def read_document(text: str, limits: Limits) -> Written:
    """Raises CaseError."""
    try:
        source = Source(text, limits)
    except SourceError as error:
        raise CaseError(error.line, error.column, "", error.message) from None
    for _, key, earlier, later in source.repeated_keys:
        message = (
            f"{quote(key)} is also on line {source.lines.position(earlier.key_start)[0]}, and only one would count"
        )
        raise CaseError(*source.lines.position(later.key_start), "", message)
    return Written(source, [source.root], 0, (), source.span.start)
