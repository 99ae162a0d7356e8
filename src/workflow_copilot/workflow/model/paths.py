"""Finds the paths into data that a template reads, and the comparisons of such paths with constants.

Paths are followed through variables and filters: `{% for row in rows %}{{ row.id }}` and `rows | map(attribute='id')`
both read `rows[0].id`.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from . import templates

Step = str | int | None
"""A step of a path is a field, an index, or None for a key that is known only at run time."""

_PLAIN = re.compile(r"""\s*[^\W\d]\w*+(?>(?:\.\w++|\[(?:-?\d{1,9}|'[^'\\]*+'|"[^"\\]*+")\])*)\s*""")
_ONE_ITEM = frozenset(["first", "last", "random", "min", "max"])
_SOME_ITEMS = frozenset(["list", "select", "reject", "selectattr", "rejectattr", "sort", "unique", "reverse"])
_MAX_DEPTH = 40  # A path is followed through this many steps and variables, which also stops at `x = x.next`.


class DataPath(NamedTuple):
    """A name and the fields or items taken from it, such as `rows[0].id`."""

    name: str
    steps: tuple[Step, ...] = ()
    is_list: bool = False
    """Whether this stands for a list of the values at the path, such as `map` gives."""

    def at(self, step: Step) -> "DataPath | None":
        if self.is_list:
            return None if isinstance(step, str) else DataPath(self.name, self.steps)
        return DataPath(self.name, (*self.steps, step))

    def __str__(self) -> str:
        return self.name + "".join(map(_format_step, self.steps))

    def in_python(self) -> str:
        """Return the path as code writes it. Unlike a template, code cannot read a key as an attribute."""
        return self.name + "".join("[...]" if step is None else f"[{step!r}]" for step in self.steps)


def _format_step(step: Step) -> str:
    if isinstance(step, str) and step.isidentifier() and not hasattr(dict, step):
        return f".{step}"
    return "[...]" if step is None else f"[{step!r}]"


def is_plain(expression: str) -> bool:
    """Return whether an expression is only a name followed by constant fields and indexes."""
    return _PLAIN.fullmatch(expression) is not None


def path_of(expression: str) -> DataPath | None:
    """Return the path that a Jinja expression takes its value from, or None if there is not exactly one."""
    text = f"{{{{ {expression} }}}}"
    if is_plain(expression):
        return next((DataPath(found.name, found.steps) for found in templates.references(text)), None)
    node = templates.only_expression(text)
    return _PathReader({}).path(node) if node else None


@lru_cache(maxsize=1)  # Rules ask for the same template once for each name in it.
def template_paths(text: str) -> list[DataPath]:
    """Return all paths that a template reads a field or item from."""
    from jinja2 import nodes

    parsed = templates.parse(text)
    all_nodes = parsed.all_nodes if parsed else []
    stores = Counter(node.name for node in all_nodes if isinstance(node, nodes.Name) and node.ctx != "load")
    outside = {reference.name for reference in templates.references(text)} if stores else set()
    variables: dict[str, tuple[Any, bool] | None] = dict.fromkeys(stores)
    for node in all_nodes:
        if isinstance(node, (nodes.For, nodes.Assign)):
            name = getattr(node.target, "name", "")
            if stores[name] == 1 and name not in outside:
                variables[name] = (node.iter, True) if isinstance(node, nodes.For) else (node.node, False)
    reader = _PathReader(variables)
    methods = {id(node.node) for node in all_nodes if isinstance(node, nodes.Call)}
    found = [reader.attribute_path(node) for node in all_nodes if isinstance(node, nodes.Filter)]
    lookups = (node for node in all_nodes if isinstance(node, (nodes.Getattr, nodes.Getitem, nodes.Call)))
    found += [reader.path(node) for node in lookups if id(node) not in methods]
    return [path for path in found if path and not path.is_list]


class _PathReader(NamedTuple):
    """Finds the data path that a Jinja expression reads, following the variables that its template sets."""

    variables: dict[str, tuple[Any, bool] | None]
    """For each variable, the node that sets it and whether a `for` loops over that node. None if that varies."""

    def path(self, node: Any, depth: int = 0) -> DataPath | None:
        if depth > _MAX_DEPTH:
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
            if node.args and _constant_step(node.args[0]) in _ONE_ITEM:  # As in `passes | map('first')`.
                lists = self.path(node.node, depth + 1)
                each = lists and lists.at(0)
                path = each and each.at(0)
            else:
                path = self.attribute_path(node, depth)
            return path and path._replace(is_list=True)
        path = self.path(node.node, depth + 1)
        if node.name in ("default", "d"):
            return None if node.args and getattr(node.args[0], "items", True) else path
        item = path and path.at(0)
        if node.name in _SOME_ITEMS:
            return item and item._replace(is_list=True)
        return item if node.name in _ONE_ITEM else None

    def attribute_path(self, node: Any, depth: int = 0) -> DataPath | None:
        """Return the path that a filter such as `selectattr('paid')` or `sum(attribute='total')` reads in each item."""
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


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
    "in": lambda item, items: item in items,
    "notin": lambda item, items: item not in items,
}
"""The comparison operators, by Jinja's names for them."""
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "lteq": "gteq", "gt": "lt", "gteq": "lteq"}


class Comparison(NamedTuple):
    """A comparison of the value at a path with a constant, in a template."""

    path: DataPath
    sign: str
    """Jinja's name for the operator, such as gteq, with the path on its left."""
    constant: Any
    is_cast: bool
    """Whether the value goes through `| int` or `| default` before it is compared."""


def comparisons(template: str) -> Iterator[Comparison]:
    from jinja2 import nodes

    parsed = templates.parse(template)
    for node in parsed.all_nodes if parsed else ():
        if not isinstance(node, nodes.Compare):
            continue
        for left, operand in zip([node.expr, *(operand.expr for operand in node.ops)], node.ops, strict=False):
            value, sign, other = left, operand.op, operand.expr
            if isinstance(value, nodes.Const) and sign in _MIRRORED:
                value, sign, other = other, _MIRRORED[sign], value
            written = value
            while isinstance(value, nodes.Filter) and value.name in ("int", "default", "d") and value.node:
                value = value.node
            items = other.items if isinstance(other, (nodes.List, nodes.Tuple)) else [other]
            constants = [item.value for item in items if isinstance(item, nodes.Const)]
            if len(constants) == len(items) and (path := _PathReader({}).path(value)):
                constant = other.value if isinstance(other, nodes.Const) else constants
                yield Comparison(path, sign, constant, value is not written)
