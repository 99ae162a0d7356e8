"""What can be known of a value without running the code. `None` stands for a value of which nothing is sure."""

import ast
from dataclasses import dataclass
from typing import TypeAlias

from .api import Member

HOLE = "\0"
"""In a Text, this stands for a part that is only known at run time."""
_MOST_OPTIONS = 50
_DEEPEST_JOIN = 8


@dataclass(frozen=True)
class Instance:
    """An object that cannot be awaited: one of Playwright's, such as a "Locator", or a plain one, such as a "str".

    An `expect_...` method gives a "wait", and `async with` on that gives an "event".
    """

    type: str
    of: "Value" = None
    """The items of a "list", or what a "wait" or an "event" will have."""


@dataclass(frozen=True)
class Text:
    """A string that is written in the code. It is one of the options."""

    options: frozenset[str]
    varies: bool = False
    """Whether it is a loop's item, a function's argument or a branch's result. A later condition may rule one out."""


@dataclass(frozen=True)
class Row:
    """A tuple."""

    items: tuple["Value", ...]


@dataclass(frozen=True)
class Coroutine:
    """The result of a call that does nothing until it is awaited."""

    name: str
    result: "Value"


@dataclass(frozen=True)
class Method:
    """A method of Playwright's or a function of Skyvern's, before it is called."""

    member: Member


@dataclass(frozen=True)
class Function:
    """A function that the code defines."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass(frozen=True)
class Builtin:
    """A function of Python's, such as `len` or `json.dumps`, that takes plain data and awaits nothing."""

    name: str
    gives: "Value"


@dataclass(frozen=True)
class Module:
    name: str


Value: TypeAlias = Instance | Text | Row | Coroutine | Method | Function | Builtin | Module | None

NONE = Instance("None")
STR = Instance("str")
NUMBER = Instance("number")
DATA = Instance("data")
"""A plain value of any type."""
NO_ITEM = Instance("no item")
"""The item of an empty list."""
CREDENTIAL = Instance("credential")


def of_type(name: str) -> Value:
    """Return the value for a type as the table writes it, such as "list[Locator]"."""
    outer, _, inner = name.partition("[")
    return Instance(outer, of_type(inner[:-1])) if outer else None


def type_of(value: Value) -> str:
    """Return the name of an object's type, or "" for any other value."""
    return "str" if isinstance(value, Text) else value.type if isinstance(value, Instance) else ""


def item_of(value: Value) -> Value:
    """Return what a loop over the value yields."""
    if isinstance(value, Instance) and value.type == "list" and value.of != NO_ITEM:
        return varying(value.of)
    return None


def varying(value: Value) -> Value:
    return Text(value.options, varies=True) if isinstance(value, Text) else value


def without_text(value: Value) -> Value:
    """Return the value with its strings' contents forgotten."""
    if isinstance(value, Instance) and value.of is not None:
        return Instance(value.type, without_text(value.of))
    return STR if isinstance(value, Text) else value


def join(first: Value, second: Value, depth: int = 0) -> Value:
    """Return what is sure of a value that is either of the two."""
    if first == second or second == NO_ITEM:
        return first
    if depth > _DEEPEST_JOIN:
        return None  # Otherwise `a = [a]` in a loop would make a deeper value in each round, and never come to rest.
    if first == NO_ITEM:
        return second
    if NONE in (first, second):
        # Code tests for None before it uses such a value, and that test must not count as a use of a coroutine.
        other = second if first == NONE else first
        return varying(other) if isinstance(other, (Instance, Text)) else None
    match first, second:
        case Text(some), Text(more) if len(some | more) <= _MOST_OPTIONS:
            return Text(some | more, varies=True)
        case Instance(name, one), Instance(other_name, another) if name == other_name:
            return Instance(name, join(one, another, depth + 1))
        case Row(some_items), Row(more_items) if len(some_items) == len(more_items):
            return Row(
                tuple(join(one, another, depth + 1) for one, another in zip(some_items, more_items, strict=True))
            )
        case Coroutine(name, one), Coroutine(_, another):
            return Coroutine(name, join(one, another, depth + 1))
    return STR if type_of(first) == type_of(second) == "str" else None
