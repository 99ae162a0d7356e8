"""Holds the values of a block's expressions, and says whether each can ever be awaited or called."""

import ast
from collections.abc import Mapping
from functools import cached_property

from .api import members
from .values import Builtin, Coroutine, Function, Method, Module, Value

_STORING_METHODS = frozenset({"append", "extend", "insert", "add", "update", "setdefault"})
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_READERS = (
    *(ast.Expr, ast.Attribute, ast.Subscript, ast.Slice, ast.Compare, ast.BinOp, ast.UnaryOp, ast.FormattedValue),
    *(ast.If, ast.While, ast.Assert, ast.For, ast.AsyncFor, ast.comprehension, ast.withitem, ast.AugAssign),
    *(ast.Starred, ast.Match, ast.Raise),
)
_FUNCTION_PARAMETERS = frozenset({"f", "handler", "callback", "predicate", "url_or_predicate"})
_ASYNCIO = Module("asyncio")
_LONGEST_TRAIL = 50


def _stores(function: ast.expr) -> bool:
    """Return whether a function only puts its arguments into a container."""
    return getattr(function, "attr", "") in _STORING_METHODS or getattr(function, "id", "") in ("dict", "tuple", "set")


class Flow:
    """The value of each expression of a block's code, which `flow.flows` computes."""

    def __init__(self, values: Mapping[ast.expr, Value], parents: Mapping[ast.AST, ast.AST]) -> None:
        self.values = values
        self.parents = parents
        self._wasted_names: dict[tuple[str, type], bool] = {}

    def function_around(self, node: ast.AST) -> ast.AST:
        """Return the innermost function that holds the node, or else the whole block."""
        node = self.parents[node]
        while not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)):
            node = self.parents[node]
        return node

    def is_never_awaited(self, node: ast.expr) -> bool:
        """Return whether it is sure that the coroutine which this expression makes is dropped or taken for data."""
        return self._is_wasted(node, Coroutine, 0)

    def is_never_called(self, node: ast.expr) -> bool:
        """Return whether it is sure that the method which this expression names is dropped or taken for data."""
        return self._is_wasted(node, Method, 0)

    def _is_wasted(self, node: ast.expr, kind: type, depth: int) -> bool:
        if depth > _LONGEST_TRAIL:
            return False
        parent = self.parents[node]
        if isinstance(parent, ast.keyword):
            parent = self.parents[parent]
        # A value that is stored is not followed. But a coroutine is lost if nothing stored is ever awaited.
        if_stored = kind is Coroutine and not self._awaits_stored_values
        match parent:
            case ast.Await():
                return kind is Method
            case ast.Call(function) if function is node:
                return kind is Coroutine
            case ast.Call(function):
                match self.values.get(function):
                    case Method(member):
                        return kind is Coroutine or _FUNCTION_PARAMETERS.isdisjoint(member.parameters)
                    case Builtin(name):
                        return kind is Coroutine or (node in parent.args and name != "re.sub")
                    case Function():
                        return if_stored
                return if_stored and _stores(function)
            case ast.IfExp(test):
                return node is test or self._is_wasted(parent, kind, depth + 1)
            case ast.BoolOp(operator, operands):
                is_tested = isinstance(operator, ast.And) and node is not operands[-1]
                return is_tested or self._is_wasted(parent, kind, depth + 1)
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                return self._is_name_wasted(name, kind, depth + 1)
            case ast.NamedExpr(ast.Name(name)):
                return self._is_name_wasted(name, kind, depth + 1) and self._is_wasted(parent, kind, depth + 1)
            case ast.Assign() | ast.AnnAssign():
                return if_stored
            case ast.Return():
                # The caller of a plain function gets the coroutine, and that call is judged instead.
                around = self.function_around(parent)
                if isinstance(around, ast.AsyncFunctionDef):
                    return kind is Coroutine and not self._awaits_twice
                return isinstance(around, ast.Module)
        if isinstance(parent, _CONTAINERS):
            while isinstance(parent, _CONTAINERS):
                outermost, parent = parent, self.parents[parent]
            if isinstance(parent, ast.Return) and isinstance(self.function_around(parent), ast.Module):
                return True
            return if_stored and not self._is_handed_on(outermost)
        return isinstance(parent, _READERS)

    def _is_handed_on(self, container: ast.expr) -> bool:
        """Return whether a container goes straight to a function of which nothing is known."""
        parent = self.parents[container]
        call = self.parents[parent] if isinstance(parent, (ast.Starred, ast.keyword)) else parent
        if not isinstance(call, ast.Call) or self.values.get(call.func):
            return False
        return not _stores(call.func)

    def _is_name_wasted(self, name: str, kind: type, depth: int) -> bool:
        if (name, kind) not in self._wasted_names:
            self._wasted_names[name, kind] = False  # It stays so for a variable that is assigned to itself.
            # A read whose value is known to be of another kind belongs to another assignment.
            reads = [
                read for read in self._reads.get(name, ()) if isinstance(self.values.get(read), (kind, type(None)))
            ]
            self._wasted_names[name, kind] = all(self._is_wasted(read, kind, depth) for read in reads)
        return self._wasted_names[name, kind]

    @cached_property
    def _reads(self) -> dict[str, list[ast.expr]]:
        found: dict[str, list[ast.expr]] = {}
        for node in self.parents:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                found.setdefault(node.id, []).append(node)
        return found

    @cached_property
    def _awaits_twice(self) -> bool:
        """Whether the code awaits something other than a call or an attribute, as it must to await a result."""
        awaited = (node.value for node in self.parents if isinstance(node, ast.Await))
        return any(not isinstance(node, (ast.Call, ast.Attribute)) for node in awaited)

    @cached_property
    def _awaits_stored_values(self) -> bool:
        """Whether the code has any means to await a coroutine that it made earlier."""
        for node in self.parents:
            if isinstance(node, ast.Await):
                maker = node.value.func if isinstance(node.value, ast.Call) else node.value
                made, name = self.values.get(maker), getattr(maker, "attr", "")
                if isinstance(made, Function) and isinstance(made.node, ast.AsyncFunctionDef):
                    continue
                # An object of unknown type counts as Playwright's if the name of what is awaited is one of those.
                is_playwright = name == "value" or name in members("Page") or name in members("Locator")
                if not (isinstance(made, Method) or (is_playwright and name != "wait_for")):
                    return True
            elif isinstance(node, ast.Attribute) and node.attr != "sleep" and self.values.get(node.value) == _ASYNCIO:
                return True
        return False

    @cached_property
    def own_attributes(self) -> set[str]:
        """The attributes that the code sets or asks `hasattr` about, which an object therefore need not have."""
        found = set()
        for node in self.parents:
            match node:
                case ast.Attribute(_, name, ast.Store()) | ast.Call(ast.Name("hasattr"), [_, ast.Constant(str(name))]):
                    found.add(name)
        return found
