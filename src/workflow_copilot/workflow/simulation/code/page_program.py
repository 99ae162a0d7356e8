"""Rewrites code that uses the browser, so that each use of it goes to the simulator with its line.

The sandbox has no `async with`, and its objects cannot have attributes that are computed. The functions that make up
for that are in page_prelude.txt.
"""

import ast
import functools
from collections.abc import Callable
from typing import Any

from ...model.code.given_names import HELPERS
from ...model.code.variables import Variables
from .program import Program, call_of, parse, program_from, read_prelude


@functools.lru_cache(256)
def page_program_of(code: str, keys: tuple[str, ...], *, has_unknowns: bool) -> Program:
    """Turn rendered code that Skyvern does not refuse into a program. `keys` are the names of all its inputs."""
    tree = parse(code)
    given = {name for name in Variables(tree).free if name.id not in keys}
    used = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}.intersection(keys))

    def finish(tree: ast.Module) -> ast.Module:
        body = _Uses(given).visit(tree).body
        return ast.Module([*ast.parse("\n".join(f"{key} = __input({key})" for key in used)).body, *body], [])

    prelude = read_prelude("page_prelude.txt")
    tree = ast.fix_missing_locations(_Names(given, tree).visit(tree))
    return program_from(tree, keys, has_unknowns=has_unknowns, prelude=prelude, finish=finish)


def _line(node: ast.AST) -> int:
    """Return the line of a node. That of an attribute is the one with its name, as in a traceback."""
    return getattr(node, "end_lineno" if isinstance(node, ast.Attribute) else "lineno", 1) - 1


def _change_shown(node: ast.expr, change: Callable[[ast.expr], ast.expr]) -> ast.expr:
    """Apply `change` to each value that goes into the text that `node` makes, and does nothing else there."""
    match node:
        case ast.JoinedStr(values):
            for part in values:
                if isinstance(part, ast.FormattedValue) and part.format_spec is None:
                    part.value = _change_shown(part.value, change)
        case ast.BinOp(left, ast.Add(), right):
            node.left, node.right = _change_shown(left, change), _change_shown(right, change)
        case ast.Call(ast.Name("str" | "repr"), [value], []):
            node.args = [_change_shown(value, change)]
        case ast.Subscript(ast.Call(ast.Name("str" | "repr")) as text, ast.Slice()):
            node.value = _change_shown(text, change)
        case ast.Name() | ast.Attribute():
            return change(node)
    return node


class _Names(ast.NodeTransformer):
    """The first pass, on the code as it is written. It binds Skyvern's names, and tells showing from reading."""

    def __init__(self, given: set[ast.Name], tree: ast.Module) -> None:
        self.given = given
        """The places where a name has the meaning that Skyvern gives it."""
        awaited = (node.value for node in ast.walk(tree) if isinstance(node, ast.Await))
        self.awaited = {call.func for call in awaited if isinstance(call, ast.Call)}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node in self.given and node.id == "page":
            return ast.Name("__page", ast.Load())
        return self._function(node, node.id) if node in self.given and node.id in (*HELPERS, "sleep") else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Name("asyncio") as module, "sleep") if module in self.given:
                return self._function(node, "sleep")
        # The later passes put calls between an await and its attribute.
        node.is_awaited = node in self.awaited  # type: ignore[attr-defined]
        return self.generic_visit(node)

    def _function(self, node: ast.expr, name: str) -> ast.expr:
        return call_of("__function", *map(ast.Constant, (None, name, _line(node), node in self.awaited)))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func in self.given and node.func.id == "print":
            node.args = [_change_shown(one, lambda value: call_of("__shown", value)) for one in node.args]
        return self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        """Report a handler that does more with its error than print it or raise it, as Playwright's is unknown."""
        shown: set[ast.expr | None] = set()

        def note(value: ast.expr) -> ast.expr:
            shown.add(value)
            return value

        for inner in ast.walk(node):
            match inner:
                case ast.Call(ast.Name("print"), parts) | ast.Raise(ast.Call(args=parts)):
                    for part in parts:
                        _change_shown(part, note)
            if isinstance(inner, ast.Raise):
                shown |= {inner.exc, inner.cause}
        names = (inner for inner in ast.walk(node) if isinstance(inner, ast.Name) and inner.id == node.name)
        is_read = not shown.issuperset(names)
        self.generic_visit(node)
        if is_read:
            node.body[:0] = [ast.Expr(call_of("__reads", ast.Name(str(node.name), ast.Load())))]
        return node


class _Uses(ast.NodeTransformer):
    """The last pass. Any value may be one of Playwright's objects, so it rewrites every attribute and await."""

    def __init__(self, given: set[ast.Name]) -> None:
        self.given = given
        self.managers = 0

    def visit(self, node: ast.AST) -> Any:
        """Have each statement tell its line to an error that passes through it."""
        line, new = _line(node), super().visit(node)
        if not isinstance(node, ast.stmt) or isinstance(node, (ast.Nonlocal, ast.Try, ast.ClassDef)) or not line:
            return new
        watched: Any = ast.parse(f"try: pass\nexcept Exception as __raised: __passed(__raised, {line}); raise").body[0]
        watched.body = new if isinstance(new, list) else [new]
        return watched

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.body = [self.generic_visit(statement) for statement in node.body]  # type: ignore[misc]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = call_of("__changeable", node.value)
        elif node.value not in self.given:
            is_awaited = ast.Constant(getattr(node, "is_awaited", False))
            node.value = call_of("__having", node.value, ast.Constant(node.attr), ast.Constant(_line(node)), is_awaited)
        return node

    def visit_Await(self, node: ast.Await) -> ast.AST:
        return ast.Await(call_of("__awaitable", self.visit(node.value), ast.Constant(_line(node))))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("str") as name, [value], []) if name in self.given:
                return call_of("__text", value)
            case ast.Call(ast.Name("isinstance") as name, args, []) if name in self.given:
                return call_of("__isinstance", *args)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        match node.values:
            case [ast.FormattedValue(value, -1, None)]:
                return call_of("__text", self.visit(value))
        return self.generic_visit(node)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        node.value = self.visit(node.value)
        if node.format_spec:
            self.generic_visit(node.format_spec)  # It must stay an f-string.
        return node

    def visit_AsyncWith(self, node: ast.AsyncWith) -> list[ast.stmt]:
        self.generic_visit(node)
        body, line = node.body, _line(node)
        for item in reversed(node.items):
            self.managers += 1
            manager, raised = f"__manager{self.managers}", f"__raised{self.managers}"
            parts: Any = ast.parse(
                f"{manager} = None\n__entered = __enter({manager}, {line})\n{raised} = False\n"
                f"try: pass\nexcept Exception: {raised} = True; raise\nfinally: __leave({manager}, {line}, {raised})"
            ).body
            parts[0].value = item.context_expr
            parts[1].targets = [item.optional_vars] if item.optional_vars else parts[1].targets
            parts[3].body, body = body, parts
        return body
