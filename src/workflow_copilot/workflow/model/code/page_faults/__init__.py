"""Searches the flow of a block's code for misuse of Playwright. The rules in `checks.rules.page_code` report it."""

import ast
from typing import NamedTuple

from ....wording import quote


class Fault(NamedTuple):
    node: ast.expr | ast.stmt
    words: str
    """What the code does wrong, and the fix. It follows `the code of block "a"`."""
    suggestion: str = ""
    raised_by: ast.expr | None = None
    """The expression that is sure to raise an error whenever it is evaluated, if there is one."""


def name_of(node: ast.expr) -> str:
    """Return the last name of an expression, in quotes. Its arguments are never shown, as they may be secret."""
    node = node.func if isinstance(node, ast.Call) else node
    if isinstance(node, (ast.Name, ast.Attribute)):
        return quote(node.id if isinstance(node, ast.Name) else node.attr)
    return "a value"
