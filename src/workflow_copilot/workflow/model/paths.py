"""The fields and items that a template or a code block takes from a name, also through variables and filters.

`{% for row in rows %}{{ row.id }}` and `rows | map(attribute='id')` both take `rows[0].id`.

The places where a template compares a value with a constant.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from . import templates

Step = str | int | None
"""A field, a position, or None for a key that only a run will tell."""

_PLAIN = re.compile(r"""\s*[^\W\d]\w*+(?>(?:\.\w++|\[(?:-?\d{1,9}|'[^'\\]*+'|"[^"\\]*+")\])*)\s*""")
_ONE_ITEM = frozenset(["first", "last", "random", "min", "max"])
_SOME_ITEMS = frozenset(["list", "select", "reject", "selectattr", "rejectattr", "sort", "unique", "reverse"])
_LONGEST = 40  # Steps and variables that one path is followed through. It also ends `x = x.next`.


class DataPath(NamedTuple):
    name: str
    steps: tuple[Step, ...] = ()
    is_gathered: bool = False
    """It stands for a list of the values at this path, as `map` gives."""

    def at(self, step: Step) -> "DataPath | None":
        if self.is_gathered:
            return None if isinstance(step, str) else DataPath(self.name, self.steps)
        return DataPath(self.name, (*self.steps, step))

    def __str__(self) -> str:
        return self.name + "".join(map(_spelled, self.steps))


def _spelled(step: Step) -> str:
    if isinstance(step, str) and step.isidentifier() and not hasattr(dict, step):
        return f".{step}"
    return "[...]" if step is None else f"[{step!r}]"


def is_plain(expression: str) -> bool:
    """Whether it is a name with constant fields and positions, and nothing more."""
    return _PLAIN.fullmatch(expression) is not None


def path_of(expression: str) -> DataPath | None:
    """Where the value of a Jinja expression comes from, if that is one place."""
    text = f"{{{{ {expression} }}}}"
    if is_plain(expression):
        return next((DataPath(found.name, found.steps) for found in templates.references(text)), None)
    node = templates.only_expression(text)
    return _Template({}).path(node) if node else None


def node_path(node: Any) -> DataPath | None:
    """The same, for a node of Jinja's tree."""
    return _Template({}).path(node)


@lru_cache(maxsize=1)  # A template is asked for once for each of its names.
def template_paths(text: str) -> list[DataPath]:
    from jinja2 import nodes

    tree = templates.parse(text)
    if tree is None:
        return []
    stores = Counter(node.name for node in tree.find_all(nodes.Name) if node.ctx != "load")
    outside = {reference.name for reference in templates.references(text)}
    variables: dict[str, tuple[Any, bool] | None] = dict.fromkeys(stores)
    for node in tree.find_all((nodes.For, nodes.Assign)):
        name = getattr(node.target, "name", "")  # type: ignore[attr-defined]
        if stores[name] == 1 and name not in outside:
            variables[name] = (node.iter, True) if isinstance(node, nodes.For) else (node.node, False)  # type: ignore[attr-defined]
    reader = _Template(variables)
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}
    found = [reader.attribute_path(node) for node in tree.find_all(nodes.Filter)]
    takers = tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Call))
    found += [reader.path(node) for node in takers if id(node) not in methods]
    return [path for path in found if path and not path.is_gathered]


class _Template(NamedTuple):
    variables: dict[str, tuple[Any, bool] | None]
    """What each is set to, and whether it takes that value's items in turn. None if it is set more than once."""

    def path(self, node: Any, depth: int = 0) -> DataPath | None:
        if depth > _LONGEST:
            return None
        inner, step = getattr(node, "node", None), None
        match type(node).__name__:
            case "Name" if node.name not in self.variables:
                return DataPath(node.name)
            case "Name" if variable := self.variables[node.name]:
                path = self.path(variable[0], depth + 1)
                return path.at(0) if path and variable[1] else path
            case "Or" if type(node.right).__name__ in ("List", "Dict") and not node.right.items:
                return self.path(node.left, depth + 1)
            case "Filter":
                return self._filtered(node, depth)
            case "Getitem" if type(node.arg).__name__ == "Slice":
                return self.path(inner, depth + 1)
            case "Getitem":
                step = _constant_step(node.arg)
            case "Getattr":
                step = node.attr
            case "Call" if getattr(inner, "attr", "") == "get" and node.args:
                inner, step = node.node.node, _constant_step(node.args[0])
            case _:
                return None
        path = self.path(inner, depth + 1)
        return path and path.at(step)

    def _filtered(self, node: Any, depth: int) -> DataPath | None:
        if node.name == "map":
            path = self.attribute_path(node, depth)
            return path and path._replace(is_gathered=True)
        path = self.path(node.node, depth + 1)
        if node.name in ("default", "d"):
            return None if node.args and getattr(node.args[0], "items", True) else path
        item = path and path.at(0)
        if node.name in _SOME_ITEMS:
            return item and item._replace(is_gathered=True)
        return item if node.name in _ONE_ITEM else None

    def attribute_path(self, node: Any, depth: int = 0) -> DataPath | None:
        """What a filter such as `selectattr('paid')` or `sum(attribute='total')` takes from each item."""
        named = [keyword.value for keyword in node.kwargs if keyword.key == "attribute"]
        named += node.args[:1] if node.name in ("selectattr", "rejectattr", "groupby") else []
        attribute = _constant_step(named[0]) if named else None
        path = None if attribute is None else self.path(node.node, depth + 1)
        for step in (
            0,
            *(int(part) if re.fullmatch("[0-9]{1,9}", part) else part for part in str(attribute).split(".")),
        ):
            path = path and path.at(step)
        return path


def _constant_step(node: Any) -> Step:
    if type(node).__name__ == "Neg":
        position = getattr(node.node, "value", None)
        return -position if isinstance(position, int) else None
    return _as_step(getattr(node, "value", None))


def _as_step(value: object) -> Step:
    return value if isinstance(value, (str, int)) else None


def code_paths(tree: ast.Module, names: set[str]) -> list[DataPath]:
    """What code takes from these names. One that the code changes is left out."""
    every = list(ast.walk(tree))
    stores = Counter(node.id for node in every if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
    stores.update(node.arg for node in every if isinstance(node, ast.arg))
    variables: dict[str, tuple[ast.expr, bool]] = {}
    for node in every:
        if isinstance(node, (ast.For, ast.comprehension)) and isinstance(node.target, ast.Name):
            variables[node.target.id] = (node.iter, True)
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            variables[node.targets[0].id] = (node.value, False)

    def path(node: ast.AST, depth: int = 0) -> DataPath | None:
        match node:
            case ast.Name(name) if name in names:
                return None if name in stores else DataPath(name)
            case ast.Name(name) if name in variables and stores[name] == 1 and depth < _LONGEST:
                found = path(variables[name][0], depth + 1)
                return found.at(0) if found and variables[name][1] else found
            case ast.Subscript(inner, key) | ast.Call(ast.Attribute(inner, "get"), [key, *_]) if depth < _LONGEST:
                found = path(inner, depth + 1)
                if found and not isinstance(key, ast.Slice):
                    return found.at(_as_step(key.value) if isinstance(key, ast.Constant) else None)
                return found
        return None

    changed = {found.name for node in every if _changes(node) and (found := path(node.value))}  # type: ignore[attr-defined]
    paths = [path(node) for node in every if isinstance(node, (ast.Subscript, ast.Call))]
    return [found for found in paths if found and found.name not in changed]


def _changes(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in ("update", "setdefault", "append", "extend", "insert")
    return isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)


_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "lteq": "gteq", "gt": "lt", "gteq": "lteq"}


class Comparison(NamedTuple):
    path: DataPath
    sign: str
    """Jinja's name for it, such as gteq, with the path on its left."""
    constant: Any
    is_cast: bool
    """The value goes through `| int` or `| default` first."""


def comparisons(template: str) -> Iterator[Comparison]:
    from jinja2 import nodes

    tree = templates.parse(template)
    for node in tree.find_all(nodes.Compare) if tree else ():
        for left, operand in zip([node.expr, *(operand.expr for operand in node.ops)], node.ops, strict=False):
            value, sign, other = left, operand.op, operand.expr
            if isinstance(value, nodes.Const) and sign in _MIRRORED:
                value, sign, other = other, _MIRRORED[sign], value
            written = value
            while isinstance(value, nodes.Filter) and value.name in ("int", "default", "d") and value.node:
                value = value.node
            items = other.items if isinstance(other, (nodes.List, nodes.Tuple)) else [other]
            constants = [item.value for item in items if isinstance(item, nodes.Const)]
            if len(constants) == len(items) and (path := node_path(value)):
                constant = other.value if isinstance(other, nodes.Const) else constants
                yield Comparison(path, sign, constant, value is not written)
