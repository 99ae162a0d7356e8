"""Works out the shape of a code block's result from its Python, without running it.

The result is what the code returns, or else a mapping of its variables. A shape must cover every run, so the order of
statements is ignored: a variable may hold any value that is assigned to it, with any change that is made to it.

A change through a variable that only ever holds new lists or mappings, such as `found["total"] = 1` after `found = {}`,
reaches only those. Any other change, such as `row["total"] = 1` in a loop over rows, might reach any list or mapping
that has been in a variable, and so it is added to all of them.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ..shapes import BOOLEAN, DOWNLOAD_FIELDS, NUMBER, TEXT, UNKNOWN, ValueShape
from ..templates import TAG
from . import syntax
from .control_flow import exits, may_reach_end
from .given_names import BROWSER_NAMES
from .syntax import is_rendered, written_text
from .variables import CHANGING_METHODS, Function, ItemOf, Value, Variable, Variables

_MOST_DEPTH = 4
_MOST_STEPS = 20_000
_DISPLAYS = (ast.Dict, ast.List, ast.ListComp, ast.DictComp)
_CONVERSIONS = {"str": TEXT, "len": NUMBER, "int": NUMBER, "float": NUMBER, "bool": BOOLEAN}
_BLANK = re.compile(r"[ \t\r]*$", re.MULTILINE)

_NOTHING = ValueShape("nothing")
"""The shape of None, and of the items of an empty list. Joined with another shape, it gives that."""
_CONSTANTS = {str: TEXT, int: NUMBER, float: NUMBER, bool: BOOLEAN, type(None): _NOTHING}
_EMPTY = ValueShape("object", is_closed=True, origin="code")
_ANY_MAPPING = ValueShape("object", origin="code")


def _list_of(item: ValueShape) -> ValueShape:
    return ValueShape("array", item=item, origin="code")


def _read_from_the_page(method: str) -> ValueShape:
    """Return the shape of what an awaited method of a locator or of the page gives."""
    from .page.api import members  # Code that awaits no method does not pay for the table.

    member = members("Locator").get(method) or members("Page").get(method)
    return {"str": TEXT, "number": NUMBER, "list[str]": _list_of(TEXT)}.get(member.gives if member else "", UNKNOWN)


@lru_cache(256)
def shape_of_result(code: str, keys: tuple[str, ...] = ()) -> ValueShape:
    """Return the shape of `<label>_output` for a block with this code and these `parameter_keys`."""
    tree = syntax.parse(code)
    has_statements = "{%" in code
    if not isinstance(tree, ast.Module) or (has_statements and not _keeps_lines_whole(code)):
        return UNKNOWN
    variables = Variables(tree)
    if variables.has_rendered_code:
        return UNKNOWN
    try:
        shape = _Shapes(variables, keys).of_block(tree, may_end=has_statements or may_reach_end(tree.body))
    except (_TooLong, RecursionError):
        return UNKNOWN
    if shape.type == "object":
        return shape._replace(fields=dict(shape.fields) | _own_download_fields(shape), occasional=DOWNLOAD_FIELDS)
    # If the code downloads a file, Skyvern wraps any other result in a mapping.
    may_download = shape.type and any(name.id in BROWSER_NAMES for name in variables.free)
    return shape._replace(occasional={"value": shape, **DOWNLOAD_FIELDS}) if may_download else shape


@lru_cache(256)
def returned_fields(code: str) -> frozenset[str] | str:
    """Return the keys that the code's result may have at any depth, or else the normalized code, to compare instead."""
    shape, tree = shape_of_result(code), syntax.parse(code)
    if not shape.is_closed or not isinstance(tree, ast.Module):
        return syntax.normal_form(code)
    written = (key for node in ast.walk(tree) if isinstance(node, ast.Dict) for key in node.keys)
    return frozenset([*_keys_in(shape), *(str(key.value) for key in written if isinstance(key, ast.Constant))])


def _keys_in(shape: ValueShape) -> Iterator[str]:
    yield from shape.fields
    for inner in (*shape.fields.values(), *([shape.item] if shape.item else [])):
        yield from _keys_in(inner)


def _own_download_fields(shape: ValueShape) -> dict[str, ValueShape]:
    """Skyvern overwrites these fields if the code gives them too."""
    return {name: UNKNOWN for name in DOWNLOAD_FIELDS if name in shape.fields}


def _keeps_lines_whole(code: str) -> bool:
    """Return whether Jinja's statements only choose or repeat whole lines. The tree then has all that may run."""
    return "endraw" not in code and all(
        _BLANK.match(code, tag.end()) and not code[code.rfind("\n", 0, tag.start()) + 1 : tag.start()].strip()
        for tag in TAG.finditer(code)
        if tag.lastgroup == "statement"
    )


class _TooLong(Exception):
    """The code is too intricate to follow in the time that a check has."""


class _Change(NamedTuple):
    """Something that the code adds to a list or mapping, in place."""

    kind: str
    """One of "set" (under `key`), "add" (one item), "extend" (a list), "update" (a mapping) and "any"."""
    value: ast.expr | None = None
    key: ast.expr | None = None


def _changes(nodes: list[ast.AST]) -> Iterator[tuple[ast.expr, _Change]]:
    """Yield each change in place, with the expression for what it changes."""
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    assigned = {target: node.value for node in nodes if isinstance(node, ast.Assign) for target in node.targets}
    for node in nodes:
        match node:
            case ast.Subscript(target, key, ast.Store()):
                yield target, _Change("set", assigned.get(node), key)
            case ast.AugAssign(target, ast.Add(), value) if not isinstance(value, (ast.Constant, ast.JoinedStr)):
                yield target, _Change("extend", value)
            case ast.AugAssign(target, ast.BitOr(), value):
                yield target, _Change("update", value)
            case ast.Attribute(target, method) if method in CHANGING_METHODS:
                yield target, _change_by(method, calls.get(node), target)


def _change_by(method: str, call: ast.Call | None, target: ast.expr) -> _Change:
    match method, call:
        case _ if getattr(target, "id", "") in ("dict", "list"):
            pass
        case ("append", ast.Call(args=[item])) | ("insert", ast.Call(args=[_, item])):
            return _Change("add", item)
        case "setdefault", ast.Call(args=[key, value]):
            return _Change("set", value, key)
        case "extend" | "update", ast.Call(args=[value], keywords=[]):
            return _Change(method, value)
        case "update", ast.Call(args=[], keywords=keywords):
            return _Change(method, _as_display(keywords))
    return _Change("any")


def _as_display(keywords: list[ast.keyword]) -> ast.Dict:
    keys: list[ast.expr | None] = [ast.Constant(one.arg) if one.arg else None for one in keywords]
    return ast.Dict(keys, [one.value for one in keywords])


class _Shapes:
    """Computes the shapes of one block's expressions."""

    def __init__(self, variables: Variables, keys: Collection[str]) -> None:
        self._variables, self._keys, self._steps = variables, keys, 0
        self._known: dict[Variable | Function, ValueShape] = {
            variable: UNKNOWN for name, variable in variables.top.items() if name in keys
        }
        self._changes: dict[Variable | None, list[_Change]] = defaultdict(list)
        """The changes to each variable's own values. Those under None might reach any value."""
        for target, change in _changes(variables.nodes):
            self._changes[self._owner(target)].append(change)

    def _owner(self, target: ast.expr) -> Variable | None:
        """Return the variable that an expression names, if no value of it comes from elsewhere in the code."""
        if not isinstance(target, ast.Name) or (variable := self._variables.of.get(target)) is None:
            return None
        return variable if all(map(self._is_new, variable.values)) else None

    def _is_new(self, value: Value) -> bool:
        if isinstance(value, ast.Call):
            return self._built_in(value) in ("dict", "list", "set", "sorted")
        return isinstance(value, (*_DISPLAYS, ast.Constant, ast.JoinedStr, ast.AugAssign))

    def _built_in(self, call: ast.Call) -> str:
        """Return the name of the built-in that is called, or ""."""
        name = call.func.id if isinstance(call.func, ast.Name) and call.func not in self._variables.of else ""
        return "" if name in self._keys else name

    def of_block(self, tree: ast.Module, *, may_end: bool) -> ValueShape:
        if not (may_end or any(exits(tree.body))):
            return UNKNOWN  # It never completes, which is a fault of its own and not of the blocks that read it.
        shape = self._returned(tree.body)
        if may_end:
            own = {name: self._of_variable(one) for name, one in self._variables.top.items() if name not in self._keys}
            shape = self._join([shape, _EMPTY._replace(fields=dict(sorted(own.items())))])
        return _EMPTY if shape is _NOTHING else self._finished(shape)

    def _finished(self, shape: ValueShape) -> ValueShape:
        """Make what is always null or empty unknown, since other modules have no such shape."""
        self._step()
        fields = {name: self._finished(inner) for name, inner in shape.fields.items()}
        item = shape.item and self._finished(shape.item)
        return UNKNOWN if shape is _NOTHING else shape._replace(fields=fields, item=item)

    def _returned(self, body: list[ast.stmt]) -> ValueShape:
        returns = sorted((one for one in exits(body) if isinstance(one, ast.Return)), key=lambda one: one.lineno)
        return self._join(self.of(one.value) for one in returns if one.value)

    def of(self, value: Value) -> ValueShape:
        self._step()
        match value:
            case ast.Constant(constant):
                is_number_of_template = not isinstance(constant, str) and is_rendered(constant)
                return UNKNOWN if is_number_of_template else _CONSTANTS.get(type(constant), UNKNOWN)
            case ast.JoinedStr():
                return TEXT
            case ast.Dict(keys, values):
                return self._join([_EMPTY, *map(self._entry, keys, values)])
            case ast.DictComp():
                return _ANY_MAPPING
            case ast.List(items) | ast.Tuple(items):
                return _list_of(self._join(map(self.of, items)))
            case ast.ListComp(item):
                return _list_of(self.of(item))
            case ast.Name() if value in self._variables.of:
                return self._of_variable(self._variables.of[value])
            case ItemOf(items) | ast.Starred(items):
                return self._item_of(self.of(items))
            case ast.IfExp(_, first, second):
                return self._join([self.of(first), self.of(second)])
            case ast.BoolOp(_, options):
                return self._join(map(self.of, options))
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
                return self._join([self.of(left), self.of(right)])
            case ast.Subscript(inner, ast.Slice()):
                return self.of(inner)
            case ast.Await(ast.Call(ast.Attribute(_, method))):
                return _read_from_the_page(method)
            case ast.Await(ast.Call() as call):
                return self._of_call(call, ast.AsyncFunctionDef)
            case ast.Call():
                return self._of_call(value, ast.FunctionDef)
            case ast.AugAssign(_, ast.Add() | ast.BitOr(), added):
                return self.of(added)
        return UNKNOWN

    def _entry(self, key: ast.expr | None, value: ast.expr | None) -> ValueShape:
        """Return the shape of a mapping that has only this entry. With no key, the entry is `**value`."""
        if key is None:
            return shape if (shape := self.of(value)).type == "object" else _ANY_MAPPING
        name = written_text(key)
        return _ANY_MAPPING if name is None else _EMPTY.with_field(name, self.of(value))

    def _item_of(self, shape: ValueShape) -> ValueShape:
        return (shape.item or UNKNOWN) if shape.type == "array" else UNKNOWN

    def _of_call(self, call: ast.Call, kind: type[Function]) -> ValueShape:
        match self._built_in(call), call:
            case "dict", ast.Call(args=[] | [_] as given, keywords=keywords):
                return self._join([self.of(_as_display(keywords)), *(self._entry(None, one) for one in given)])
            case "list" | "sorted", ast.Call(args=given):
                return _list_of(self._item_of(self.of(given[0])) if given else _NOTHING)
            case name, _ if name in _CONVERSIONS:
                return _CONVERSIONS[name]
            case _, ast.Call(ast.Attribute(ast.Name("json") as module, "dumps")) if module not in self._variables.of:
                return TEXT
            case _, ast.Call(ast.Attribute(owner, "strip" | "lower" | "upper" | "replace")) if self.of(owner) == TEXT:
                return TEXT
            case _, ast.Call(ast.Name() as name) if name in self._variables.of:
                function, *others = self._variables.of[name].values
                if not others and isinstance(function, kind):
                    return self._of_function(function)
        return UNKNOWN

    def _of_function(self, function: Function) -> ValueShape:
        if function not in self._known:
            self._known[function] = UNKNOWN  # This is what a recursive call gives.
            yields = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))
            if not (yields or function.decorator_list):
                self._known[function] = self._returned(function.body)
        return self._known[function]

    def _of_variable(self, variable: Variable) -> ValueShape:
        if variable not in self._known:
            self._known[variable] = UNKNOWN  # This is what it gives within its own value.
            shape = self._changed(self._join(map(self.of, variable.values)), self._changes[variable])
            self._known[variable] = self._changed_anywhere(shape, _MOST_DEPTH) if self._changes[None] else shape
        return self._known[variable]

    def _changed(self, shape: ValueShape, changes: list[_Change]) -> ValueShape:
        self._step(len(changes))
        if shape.type == "object":
            return self._join([shape, *map(self._added_entries, changes)])
        if shape.type == "array":
            return self._join([shape, *map(self._added_items, changes)])
        return shape

    def _added_entries(self, change: _Change) -> ValueShape:
        if change.kind in ("add", "extend"):
            return _EMPTY
        return _ANY_MAPPING if change.kind == "any" else self._entry(change.key, change.value)

    def _added_items(self, change: _Change) -> ValueShape:
        if change.kind == "update" or written_text(change.key) is not None:
            return _list_of(_NOTHING)
        if change.kind == "extend":
            return _list_of(self._item_of(self.of(change.value)))
        return _list_of(self.of(change.value) if change.kind == "add" else UNKNOWN)

    def _changed_anywhere(self, shape: ValueShape, depth: int) -> ValueShape:
        self._step()
        if shape.type not in ("object", "array"):
            return shape
        if depth == 0:
            return UNKNOWN
        shape = self._changed(shape, self._changes[None])
        fields = {name: self._changed_anywhere(inner, depth - 1) for name, inner in shape.fields.items()}
        return shape._replace(fields=fields, item=shape.item and self._changed_anywhere(shape.item, depth - 1))

    def _join(self, shapes: Iterable[ValueShape]) -> ValueShape:
        """Return a shape that covers all of these."""
        self._step()
        found = [shape for shape in shapes if shape is not _NOTHING]
        if len(found) <= 1:
            return found[0] if found else _NOTHING
        if any(shape.type != found[0].type for shape in found):
            return UNKNOWN
        if found[0].type == "array":
            return _list_of(self._join(shape.item or UNKNOWN for shape in found))
        if found[0].type != "object":
            return found[0]
        options: dict[str, list[ValueShape]] = defaultdict(list)
        for shape in found:
            for name, inner in shape.fields.items():
                options[name].append(inner)
        if all(shape.is_closed for shape in found):
            return _EMPTY._replace(fields={name: self._join(each) for name, each in options.items()})
        return _ANY_MAPPING._replace(fields=dict.fromkeys(options, UNKNOWN))

    def _step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise _TooLong
