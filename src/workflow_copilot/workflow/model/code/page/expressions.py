"""Says what one step of an expression gives, from the values of its parts: a name, an attribute, a call or a string."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from ..given_names import CREDENTIAL_METHODS, HELPERS, MODULES, SLEEP
from ..syntax import RENDERED, is_rendered
from .api import Member, events, helper_member, members, python_spelling
from .values import (
    DATA,
    HOLE,
    NO_ITEM,
    NONE,
    NUMBER,
    STR,
    Builtin,
    Coroutine,
    Instance,
    Method,
    Module,
    Row,
    Text,
    Value,
    item_of,
    join,
    of_type,
    type_of,
    without_text,
)

_LONGEST_TEXT = 500
_LONGEST_NAME = 100
_LONGEST_ROW = 8
_BUILT_INS: Mapping[str, Value] = {
    **dict.fromkeys(("len", "int", "float", "round", "abs"), NUMBER),
    **dict.fromkeys(("str", "repr"), STR),
    **dict.fromkeys(("bool", "any", "all", "sum", "range"), DATA),
    **dict.fromkeys(("list", "sorted", "reversed", "enumerate", "zip", "min", "max"), None),
    **dict.fromkeys(("Exception", "RuntimeError", "ValueError", "ErrorCode"), None),
    "print": NONE,
}
_STR_METHODS: Mapping[str, Value] = {
    **dict.fromkeys(("strip", "lstrip", "rstrip", "lower", "upper", "title", "casefold", "replace", "join"), STR),
    **dict.fromkeys(("split", "rsplit", "splitlines"), Instance("list", STR)),
    **dict.fromkeys(("startswith", "endswith"), DATA),
}
GIVEN: Mapping[str, Value] = {
    "page": Instance("Page"),
    **{name: Method(helper_member(name, helper)) for name, helper in {**HELPERS, "sleep": SLEEP}.items()},
    **{name: Module(name) for name in MODULES},
    **{name: Builtin(name, gives) for name, gives in _BUILT_INS.items()},
}
"""The value of each name that Skyvern gives to all code."""


def literal(constant: object) -> Value:
    if isinstance(constant, (str, bytes)) and len(constant) > _LONGEST_TEXT:
        return STR if isinstance(constant, str) else DATA
    if isinstance(constant, str):
        return Text(frozenset({RENDERED.sub(HOLE, constant)}))
    if is_rendered(constant):
        return None
    return NONE if constant is None else NUMBER if type(constant) in (int, float) else DATA


def attribute(owner: Value, name: str) -> Value:
    if len(name) > _LONGEST_NAME:
        return None
    match owner:
        case Module("asyncio"):
            return GIVEN["sleep"] if name == "sleep" else None
        case Module(module) if name in MODULES[module]:
            return Builtin(f"{module}.{name}", STR if name in ("dumps", "sub", "escape") else DATA)
        case Instance("credential"):
            return Method(helper_member(name, CREDENTIAL_METHODS[name])) if name in CREDENTIAL_METHODS else DATA
        case Instance("event", result):
            return Coroutine(name, result) if name == "value" else None
        case Text() | Instance("str"):
            return Builtin(f"str.{name}", _STR_METHODS[name]) if name in _STR_METHODS else None
        # Going on past JavaScript's spelling lets one check find all the faults of a chain.
        case Instance(kind) if member := members(kind).get(name) or members(kind).get(python_spelling(name)):
            if member.kind == "property":
                return of_type(member.gives)
            return None if member.kind == "varies" else Method(member)
    return None


def subscript(owner: Value, index: ast.expr) -> Value:
    if type_of(owner) == "str":
        return STR
    if type_of(owner) != "list":
        return None
    return without_text(owner if isinstance(index, ast.Slice) else item_of(owner))


def arguments(call: ast.Call, member: Member) -> dict[str, ast.expr]:
    """Return a call's arguments by the names of their parameters, as far as that is sure."""
    found: dict[str, ast.expr] = {}
    for name, argument in zip(list(member.parameters)[: member.positional], call.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        found[name] = argument
    return found | {key.arg: key.value for key in call.keywords if key.arg and key.arg in member.parameters}


def event_type(member: Member, event: Value) -> str:
    """Return the type that comes with the event which a method such as `on` or `expect_event` is given."""
    if isinstance(event, Text) and len(event.options) == 1:
        return events(member.owner).get(min(event.options), "")
    return ""


def method_result(member: Member, event: Value) -> Value:
    gives = member.gives
    if member.name in ("expect_event", "wait_for_event"):
        gives = event_type(member, event) if member.kind == "async" else f"wait[{event_type(member, event)}]"
    return Coroutine(member.name, of_type(gives)) if member.kind == "async" else of_type(gives)


def builtin_result(function: Builtin, given: Sequence[Value]) -> Value:
    match function.name, given:
        case "list" | "sorted" | "reversed", [Instance("list") as items]:
            return items
        case "enumerate", [items, *_]:
            return Instance("list", row_of([NUMBER, item_of(items)]))
        case "zip", _:
            return Instance("list", row_of([item_of(items) for items in given]))
    return function.gives


def list_of(items: Iterable[Value]) -> Value:
    none_yet: Value = NO_ITEM
    return Instance("list", reduce(join, items, none_yet))


def row_of(items: Sequence[Value]) -> Value:
    # A row keeps no text, since one of its items often says how another is meant. Without nesting, it stays small.
    flat = (None if isinstance(item, Row) or type_of(item) == "list" else without_text(item) for item in items)
    return Row(tuple(flat)) if len(items) <= _LONGEST_ROW else None


def text_of(parts: Sequence[Value]) -> Value:
    """Return the string that these values make when they are put together."""
    known = [part if isinstance(part, Text) and len(part.options) == 1 else None for part in parts]
    pieces = [min(part.options) if part else HOLE for part in known]
    if sum(map(len, pieces)) > _LONGEST_TEXT:
        return STR
    return Text(frozenset({"".join(pieces)}), any(part.varies for part in known if part))
