"""Works out which variable each name in a code block means, and what is assigned to it, by Python's rules of scope.

Skyvern runs the code as the body of a function, whose arguments are the block's inputs. Its own names, such as `page`,
are globals. So code that assigns to `page` anywhere has a variable of that name, which is unset until then.
Annotations are never evaluated there, so the names in them do not count.
"""

import ast
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from .control_flow import evaluated
from .syntax import is_rendered

Position = tuple[float, int]
"""A line and a column."""
Function = ast.FunctionDef | ast.AsyncFunctionDef

CHANGING_METHODS = frozenset(["append", "insert", "extend", "update", "setdefault"])
"""The methods that add to a list or mapping in place."""

_ALWAYS: Position = (0, 0)
_NEVER: Position = (math.inf, 0)


class ItemOf(NamedTuple):
    """The value of a loop's variable."""

    items: ast.expr


Value = ast.expr | Function | ast.arg | ast.AugAssign | ItemOf | None
"""What gives a variable a value. None stands for anything else, such as unpacking or `with`."""


@dataclass(eq=False)
class Variable:
    values: list[Value] = field(default_factory=list)
    set_from: Position = _NEVER
    """The earliest place in the code at which it may have a value."""


@dataclass(eq=False)
class _Scope:
    node: ast.AST | None
    parent: "_Scope | None"
    variables: dict[str, Variable] = field(default_factory=dict)
    declared: dict[str, ast.Global | ast.Nonlocal] = field(default_factory=dict)

    def find(self, name: str) -> Variable | None:
        scope: _Scope | None = self
        while scope:
            is_visible = scope is self or not isinstance(scope.node, ast.ClassDef)
            if is_visible and name in scope.variables:
                return scope.variables[name]
            scope = scope.parent
        return None


class _Place(NamedTuple):
    scope: _Scope
    loop_start: Position = _NEVER
    """Where the outermost loop begins. What a loop assigns is there for all of its next pass."""
    set_from: Position = _ALWAYS
    """Within the target of an assignment, where that takes effect."""


class Variables:
    """The variables of one code block."""

    def __init__(self, tree: ast.Module) -> None:
        self.nodes: list[ast.AST] = []
        """Every node of the code that may run."""
        self.of: dict[ast.Name, Variable] = {}
        """The variable that each name means. A name that the code never assigns is absent."""
        self.free: list[ast.Name] = []
        """The reads of names that are not the code's own variables."""
        self.early: list[ast.Name] = []
        """The reads of a variable before any assignment to it can have run."""
        self._globals = _Scope(None, None)
        body = _Scope(tree, self._globals)
        self.top = body.variables
        """The variables outside any function, class or comprehension."""
        self._reads: list[tuple[ast.Name, _Scope]] = []
        self._writes: list[tuple[str, ast.AST, _Scope, Value, Position]] = []
        self._todo: list[tuple[ast.AST, _Place]] = [(statement, _Place(body)) for statement in tree.body]
        while self._todo:
            self._visit(*self._todo.pop())
        self._resolve()

    @cached_property
    def inner(self) -> set[str]:
        """The names of the variables of functions, classes and comprehensions."""
        return {name for name, _, scope, _, _ in self._writes if scope.variables is not self.top}

    @cached_property
    def has_rendered_code(self) -> bool:
        """Whether a template writes a whole statement or a variable's name, so that the code may define anything."""
        return any(map(is_rendered, self.top)) or any(
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Name) and is_rendered(node.value.id)
            for node in self.nodes
        )

    def _visit(self, node: ast.AST, place: _Place) -> None:
        self.nodes.append(node)
        match node:
            case ast.Name(ctx=ast.Load()):
                self._reads.append((node, place.scope))
            case ast.Name(name):
                self._write(name, node, place, None)
            case ast.Constant():
                pass
            case ast.Attribute(inner):
                self._todo.append((inner, place))
            case ast.stmt() | ast.ExceptHandler():
                self._visit_statement(node, place)
            case ast.NamedExpr(target, value):
                scope = place.scope
                while hasattr(scope.node, "generators") and scope.parent:
                    scope = scope.parent
                self._write(target.id, target, _Place(scope), value)
                self._push(place, value)
            case ast.Lambda(arguments, body):
                self._enter_function(node, arguments, place, body)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                inside = _Place(_Scope(node, place.scope))
                for loop in node.generators:
                    self._push(place if loop is node.generators[0] else inside, loop.iter)
                    self._assign(loop.target, inside, ItemOf(loop.iter), _ALWAYS)
                    self._push(inside, *loop.ifs)
                self._push(inside, *([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]))
            case _:
                if isinstance(node, ast.pattern) and (bound := getattr(node, "name", 0) or getattr(node, "rest", 0)):
                    self._write(str(bound), node, place, None)
                self._push(place, *ast.iter_child_nodes(node))

    def _visit_statement(self, node: ast.stmt | ast.ExceptHandler, place: _Place) -> None:
        start, end = _start(node), _end(node)
        match node:
            case ast.Assign() | ast.AnnAssign() if node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                # Even in a loop, `total = total + 1` cannot be what first gives `total` a value.
                needed = {getattr(one, "id", "") for one in evaluated(node.value)} if place.loop_start < _NEVER else ()
                for target in targets:
                    at = place._replace(loop_start=_NEVER) if getattr(target, "id", None) in needed else place
                    self._assign(target, at, node.value if len(targets) == 1 else None, end)
                self._push(place, node.value)
            case ast.AnnAssign():
                pass
            case ast.AugAssign(ast.Name(name) as target):
                self._reads.append((target, place.scope))
                self._write(name, target, _Place(place.scope, set_from=_NEVER), node)
                self._push(place, node.value)
            case ast.For() | ast.AsyncFor():
                self._assign(node.target, place, ItemOf(node.iter), _end(node.iter))
                self._push(place, node.iter)
                self._push(place._replace(loop_start=min(place.loop_start, _end(node.iter))), *node.body, *node.orelse)
            case ast.While():
                self._push(place._replace(loop_start=min(place.loop_start, start)), *ast.iter_child_nodes(node))
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    self._push(place._replace(set_from=_end(item.context_expr)), item)
                self._push(place, *node.body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._write(node.name, node, place._replace(set_from=start), node)
                self._push(place, *node.decorator_list)
                self._enter_function(node, node.args, place, *node.body)
            case ast.ClassDef():
                self._write(node.name, node, place._replace(set_from=start), None)
                self._push(place, *node.decorator_list, *node.bases)
                self._push(_Place(_Scope(node, place.scope)), *node.body)
            case ast.Global(names) | ast.Nonlocal(names):
                place.scope.declared.update(dict.fromkeys(names, node))
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    self._write(alias.asname or alias.name.partition(".")[0], node, place, None)
            case _:
                if isinstance(node, ast.ExceptHandler) and node.name:
                    self._write(node.name, node, place._replace(set_from=start), None)
                self._push(place, *ast.iter_child_nodes(node))

    def _enter_function(self, node: ast.AST, arguments: ast.arguments, place: _Place, *body: ast.AST) -> None:
        inside = _Place(_Scope(node, place.scope))
        for child in ast.iter_child_nodes(arguments):
            if isinstance(child, ast.arg):
                self._write(child.arg, child, inside, child)
            else:
                self._push(place, child)
        self._push(inside, *body)

    def _push(self, place: _Place, *nodes: ast.AST) -> None:
        self._todo += [(node, place) for node in nodes]

    def _assign(self, target: ast.expr, place: _Place, value: Value, set_from: Position) -> None:
        place = place._replace(set_from=set_from)
        if isinstance(target, ast.Name):
            self._write(target.id, target, place, value)
            return
        match target, value:
            case ast.Tuple([index, item]), ItemOf(ast.Call(ast.Name("enumerate"), [items, *_])):
                self._push(place, index)
                self._assign(item, place, ItemOf(items), set_from)
            case _:
                self._push(place, target)

    def _write(self, name: str, node: ast.AST, place: _Place, value: Value) -> None:
        self._writes.append((name, node, place.scope, value, min(place.set_from, place.loop_start)))

    def _resolve(self) -> None:
        for name, _, scope, _, _ in self._writes:
            if not isinstance(declared := scope.declared.get(name), ast.Nonlocal):
                (self._globals if declared else scope).variables.setdefault(name, Variable())
        for name, node, scope, value, set_from in self._writes:
            variable = self._find(name, scope) or Variable()
            variable.values.append(value)
            is_from_a_call = name in scope.declared and set_from < _NEVER  # The function may be called at any time.
            variable.set_from = min(variable.set_from, _ALWAYS if is_from_a_call else set_from)
            if isinstance(node, ast.Name):
                self.of[node] = variable
        for node, scope in sorted(self._reads, key=lambda read: _start(read[0])):
            if (found := self._find(node.id, scope)) is None:
                self.free.append(node)
                continue
            self.of[node] = found
            is_own = node.id in scope.variables and not isinstance(scope.node, ast.ClassDef)
            if _start(node) < found.set_from if is_own else (node.id in scope.declared and found.set_from == _NEVER):
                self.early.append(node)

    def _find(self, name: str, scope: _Scope) -> Variable | None:
        return (self._globals if isinstance(scope.declared.get(name), ast.Global) else scope).find(name)


def _start(node: ast.stmt | ast.expr | ast.ExceptHandler) -> Position:
    return node.lineno, node.col_offset


def _end(node: ast.stmt | ast.expr | ast.ExceptHandler) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0
