"""Parses a cases file into nodes that know their line and field, so that each mistake can be reported there."""

import contextlib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NoReturn

from ...document.scalars import BareWord
from ...document.source import Source, SourceError
from ...document.tree import span_of
from ...limits import Limits
from ...model.parts import name_at
from ...model.shapes import UNKNOWN, ValueShape
from ...wording import Path, advice, format_path, nearest, quote
from .scalars import CasesText, settled, source_of

LISTS = ("cases", "always")
NO_BRACES = "write a rule's expression alone, with no {{ }} or {% %} around it or in it"

_START_OF_A_RULE = re.compile(r"(?:^\s*|[-{,]\s*)that:\s*(?P<braces>\{[{%])?")


class CaseError(ValueError):
    """A mistake in a case. `field` is a path such as `cases[0].expect.path[2]`, or empty."""

    def __init__(self, line: int, column: int, field: str, message: str) -> None:
        super().__init__(line, column, field, message)
        self.line, self.column, self.field, self.message = line, column, field, message

    def __str__(self) -> str:
        return f"line {self.line}{f', {self.field}' if self.field else ''}: {self.message}"


class Node:
    """A value in a cases file, with its position, so that a mistake in it can be reported by line and field."""

    __slots__ = ("_container", "_key", "_parent", "_source", "path", "value")

    def __init__(self, source: Source, container: Any, key: Any, path: Path, parent: "Node | None") -> None:
        self._source, self._container, self._key, self.path, self._parent = source, container, key, path, parent
        self.value: Any = container[key]

    @property
    def _offset(self) -> int:
        if span := span_of(self._container, self._key):
            return span.key_start
        return self._parent._offset if self._parent else self._source.span.start

    @property
    def line(self) -> int:
        return self._source.lines.position(self._offset)[0]

    def refuse(self, message: str) -> NoReturn:
        raise CaseError(*self._source.lines.position(self._offset), format_path(self.path), message)

    def expected(self, what: str) -> NoReturn:
        self.refuse(f"this must be {what}, not {'empty' if self.value is None else quote(self.value)}")

    def entries(self) -> dict[str, "Node"]:
        """Return a mapping's entries by each key as it is written, so that `1.10` keeps its zero."""
        if not isinstance(self.value, dict):
            self.expected("a mapping")
        found = {}
        for key in self.value:
            span = None if isinstance(key, str) else span_of(self.value, key)
            name = self._source.text[span.key_start : span.key_end] if span else str(key)
            found[name] = Node(self._source, self.value, key, (*self.path, name), self)
        return found

    def fields(self, allowed: Collection[str]) -> dict[str, "Node"]:
        """Return a mapping's entries, and refuse any key that is not `allowed`."""
        found = self.entries()
        for name, entry in found.items():
            if name not in allowed:
                entry.refuse(f"{quote(name)} is not a key here{advice(nearest(name, allowed), allowed)}")
        return found

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list):
            self.expected("a list")
        return [Node(self._source, self.value, i, (*self.path, i), self) for i in range(len(self.value))]

    def one_or_more(self) -> list["Node"]:
        if self.value == []:
            self.refuse("this list is empty; give at least one entry")
        return self.items() if isinstance(self.value, list) else [self]

    def text(self) -> str:
        """Return a scalar as it is written, so that `1.10` keeps its zero."""
        return str(name_at(self._source, self._container, self._key) or self.expected("text"))

    def choice(self, choices: Collection[str], what: str) -> str:
        if (name := self.text()) not in choices:
            self.refuse(f"{quote(name)} is not {what}{advice(nearest(name, choices), choices)}")
        return name

    def data(self, shape: ValueShape = UNKNOWN) -> Any:
        """Return the value as plain JSON data. A bare yes or no is a boolean only where `shape` calls for one."""
        return settled(self.expectation(), shape)

    def expectation(self) -> Any:
        """Return the value as JSON data in which a bare yes or no can still be told from text in quotes."""
        if isinstance(self.value, dict):
            return {name: entry.expectation() for name, entry in self.entries().items()}
        if isinstance(self.value, list):
            return [item.expectation() for item in self.items()]
        if isinstance(self.value, str) and self._source.is_json and self._source.spelling(self._container, self._key):
            with contextlib.suppress(ValueError):
                return json.loads(self.value)  # YAML takes 1e-07 for text.
        return self.value

    def bare_words(self) -> Iterator["Node"]:
        """Find each bare yes or no inside the value."""
        if isinstance(self.value, (dict, list)):
            for part in self.items() if isinstance(self.value, list) else self.entries().values():
                yield from part.bare_words()
        elif isinstance(self.value, BareWord) and not self.value.is_a_code:
            yield self

    def line_of(self, path: Path) -> int:
        """Find the line of the part at a path, or of the last part on the way to it that exists."""
        part = self
        for step in path:
            steps = range(len(part.value)) if isinstance(part.value, list) else part.value
            if not isinstance(steps, (range, dict)) or step not in steps:
                break
            part = Node(self._source, part.value, step, (*part.path, step), part)
        return part.line


def read_document(text: CasesText, limits: Limits) -> Node:
    """Parse YAML or JSON text, and refuse repeated keys. Raises CaseError."""
    try:
        source = source_of(text, limits)
    except SourceError as error:
        assert isinstance(text, str)
        line = "".join(text.splitlines()[error.line - 1 : error.line])
        message = error.message
        if rule := _START_OF_A_RULE.search(line):
            message = NO_BRACES if rule["braces"] else f"{message}; write `that: >` and the expression on the next line"
        raise CaseError(error.line, error.column, "", message) from None
    for _, key, earlier, later in source.repeated_keys:
        message = (
            f"{quote(key)} is also on line {source.lines.position(earlier.key_start)[0]}, and only one would count"
        )
        raise CaseError(*source.lines.position(later.key_start), "", message)
    return Node(source, [source.root], 0, (), None)


def read_lists(text: CasesText, limits: Limits) -> dict[str, list[Node]]:
    """Parse a whole cases file into the entries of each of its `LISTS`. Raises CaseError."""
    document = read_document(text, limits)
    if not isinstance(document.value, dict) or not document.value:
        document.expected("a mapping with the key `cases`, `always` or both")
    given = document.fields(LISTS)
    lists = {key: given[key].items() if key in given and given[key].value is not None else [] for key in LISTS}
    if not any(lists.values()):
        next(iter(given.values())).refuse("there is no case and no rule, so nothing would be checked")
    return lists
