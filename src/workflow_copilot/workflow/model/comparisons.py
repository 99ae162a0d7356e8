"""The places where a template compares a value with a constant."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from . import templates
from .paths import DataPath, node_path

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
