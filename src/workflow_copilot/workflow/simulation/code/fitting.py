"""Rewrites a block's code, so that it does in the sandbox what it does in Skyvern.

The sandbox, Monty, is not CPython. Where the two are known to differ, the program either does what CPython 3.11 does,
or calls `__unsure`, which makes the result unknown. A block cannot use such a name itself: Skyvern refuses it.
"""

import ast
import builtins

_MODULES = {
    "asyncio": ("sleep",),
    "datetime": ("datetime", "date", "timedelta", "timezone", "UTC"),
    "html": ("escape",),
    "json": ("dumps", "loads"),
    "re": (
        *("match", "search", "findall", "finditer", "fullmatch", "sub", "compile", "split", "escape"),
        *("I", "S", "IGNORECASE", "MULTILINE", "DOTALL"),
    ),
}
_WITHHELD = (
    {"eval", "exec", "compile", "open", "input", "breakpoint", "help", "exit", "quit", "copyright", "credits"}
    | {"license", "format", "memoryview", "getattr", "setattr", "delattr", "vars", "globals", "locals", "type", "super"}
    | {"staticmethod", "classmethod", "property", "BaseException", "BaseExceptionGroup", "GeneratorExit"}
    | {"KeyboardInterrupt", "SystemExit"}
)
GIVEN = {name for name in vars(builtins) if name[0] != "_"} - _WITHHELD | {*_MODULES, "sleep", "ErrorCode"}
_REPLACED = frozenset(["sum", "zip", "enumerate", "reversed", "hasattr", "hash", "id", "sleep", "ErrorCode"])
_REPLACED_ATTRIBUTES = {("asyncio", "sleep"), ("datetime", "UTC"), ("html", "escape"), ("re", "sub")}
"""Each of these has a stand-in in prelude.txt."""
_BLIND_TO_ORDER = frozenset(
    {"sorted", "len", "set", "frozenset", "sum", "min", "max", "any", "all", "bool", "isinstance", "print"}
    | {"union", "intersection", "difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint"}
)


def call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


class Fitter(ast.NodeTransformer):
    def __init__(self, free: set[str]) -> None:
        self.free = free
        """The names that neither the code nor its parameters define."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.free and node.id in _REPLACED:
            node.id = f"__{node.id}"
        elif node.id in self.free and node.id not in GIVEN:
            return call("__undefined", ast.Constant(node.id))  # The sandbox may have one of its own.
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = node.value.id if isinstance(node.value, ast.Name) and node.value.id in self.free else ""
        if module in _MODULES and node.attr not in _MODULES[module]:
            return call("__lacks", ast.Constant(f"{module}.{node.attr}"))
        if (module, node.attr) in _REPLACED_ATTRIBUTES:
            return ast.Name(f"__{node.attr}", ast.Load())
        return self.generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        self.generic_visit(node)
        items = ast.ListComp(call("__add", node.elt), node.generators)
        return call("__generator", ast.Lambda(ast.arguments([], [ast.arg("__add")], None, [], [], None, []), items))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        if name in ("sum", "list", "sorted", "min", "max", "join", "set", "tuple", "dict", "extend") and node.args:
            first = node.args[0]
            if isinstance(first, ast.GeneratorExp):  # All of it is used at once, so a list does the same.
                node.args[0] = ast.ListComp(first.elt, first.generators)
        self.generic_visit(node)
        is_blind = name in _BLIND_TO_ORDER or name.startswith("__")
        if not is_blind or any(keyword.arg == "key" for keyword in node.keywords):
            node.args = [_in_order(argument) for argument in node.args]
        if name == "pop" and isinstance(node.func, ast.Attribute):
            node.func.value = _in_order(node.func.value)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _in_order(node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _in_order(node.value)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        has_format = node.format_spec is not None and node.conversion == -1
        node.value = call("__formattable", node.value) if has_format else _in_order(node.value)
        return node

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Expr(call("__unsure", ast.Constant("the sandbox does not allow `global`")))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.exc, ast.Call):
            node.exc = call("__own", node.exc)
        return node

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        self.generic_visit(node)
        match node.targets:
            case [ast.Subscript(value=container, slice=key)] if not isinstance(key, (ast.Slice, ast.Tuple)):
                return ast.Expr(call("__delete", container, key))
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """The code must not catch, unseen, an error that only the sandbox raises."""
        reads_message = any(
            isinstance(inner, ast.Name) and inner.id == handler.name
            for handler in node.handlers
            for inner in ast.walk(handler)
        )
        self.generic_visit(node)
        watched = ast.parse(f"try: pass\nexcept Exception as __error: __caught(__error, {reads_message}); raise")
        watched.body[0].body, node.body = node.body, watched.body  # type: ignore[attr-defined]
        return node


def _in_order(node: ast.expr) -> ast.expr:
    return node if isinstance(node, (ast.Constant, ast.Starred, ast.Lambda)) else call("__in_order", node)
