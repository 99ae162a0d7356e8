"""Turns a code block's Python into a program for the sandbox, with the names that Skyvern gives it and no others.

The sandbox, Monty, is not CPython. Where the two are known to differ, the code is rewritten either to do what CPython
3.11 does, or to call `__unsure`, which makes the result unknown. The functions that it then calls are in prelude.txt.
Their names begin with two underscores, which Skyvern refuses in a block's own code, so they cannot clash.

Code can also run on inputs that are known only in part, such as a response without its headers. Each unknown part goes
in as a unique marker string, and the code is rewritten to report when it reads one.
"""

import ast
import functools
import textwrap
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

from ...model.code.given_names import BROWSER_NAMES, GIVEN_NAMES, KEPT_NAMES, MODULES
from ...model.code.refusals import refusals
from ...model.code.syntax import free_names
from ...model.code.variables import Variables

Rewrite = Callable[[ast.Module], ast.Module]

_REPLACED = frozenset(["sum", "zip", "enumerate", "reversed", "hasattr", "hash", "id", "sleep", "ErrorCode"])
_REPLACED_ATTRIBUTES = {("asyncio", "sleep"), ("datetime", "UTC"), ("html", "escape"), ("re", "sub")}
"""Each of these names and attributes has a replacement in prelude.txt."""
_IGNORE_ORDER = frozenset(
    {"sorted", "len", "set", "frozenset", "sum", "min", "max", "any", "all", "bool", "isinstance", "print"}
    | {"union", "intersection", "difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint"}
)
"""The result of these functions and methods does not depend on the order of a set that they are given."""
_LEAVE_ITEMS_UNREAD = frozenset(
    {"len", "list", "tuple", "dict", "bool", "isinstance", "enumerate", "zip", "reversed", "iter", "next", "print"}
    | {"get", "append", "extend", "insert", "update", "setdefault", "__shown"}
)
"""These functions and methods do not look at the items inside their arguments."""


class Refused(Exception):
    """Skyvern fails the block without running its code."""


@dataclass(frozen=True)
class Program:
    """A code block's Python, ready for the sandbox."""

    text: str
    """The source. It reads the list `__inputs`, and gives its result and those inputs as JSON, and what it raised."""
    inputs: tuple[str, ...]
    uses_browser: bool
    missing_names: set[str]
    """The names that the code reads and that nothing defines."""


@functools.lru_cache(256)
def program_of(code: str, keys: tuple[str, ...], *, has_unknowns: bool) -> Program:
    """Turn a block's rendered code into a program for the sandbox. Raises Refused if Skyvern would not run it.

    `keys` are the block's `parameter_keys`, and `has_unknowns` is whether any part of their values is unknown.
    """
    return program_from(parse(code), keys, has_unknowns=has_unknowns)


def program_from(
    tree: ast.Module, keys: tuple[str, ...], *, has_unknowns: bool, prelude: str = "", finish: Rewrite | None = None
) -> Program:
    """Turn parsed code into a program. `finish` rewrites it last, and may call the functions in `prelude`."""
    mentioned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    parameters = [key for key in dict.fromkeys(keys) if key not in KEPT_NAMES]
    inputs = tuple(key for key in parameters if key in mentioned)
    free = {name for name in free_names(tree).difference(parameters) if not name.startswith("__")}
    uses_browser = any(name.id in BROWSER_NAMES and name.id not in parameters for name in Variables(tree).free)

    function = ast.parse(f"async def __block({', '.join(inputs)}): return __variables(locals(), {parameters})")
    try:
        watched = _UnknownTracker(free, tree).visit(tree) if has_unknowns else tree
        tree = _CPythonRewriter(free).visit(watched)
        function.body[0].body[:0] = (finish(tree) if finish else tree).body  # type: ignore[attr-defined]
        block = ast.unparse(ast.fix_missing_locations(function))
        text = f"{read_prelude('prelude.txt')}\n{prelude}\n{block}\nawait __run(__block, __inputs)"
    except (RecursionError, ValueError):
        text = "__unsure('its code is nested too deeply for the sandbox, or has an f-string that it cannot take')"
    return Program(text, inputs, uses_browser, free - GIVEN_NAMES)


def parse(code: str) -> ast.Module:
    """Parse code as Skyvern does: indented as a coroutine's body, which also indents the lines inside a long string.

    Its first line has the number 2. Raises Refused if Skyvern would not run it.
    """
    body = textwrap.indent(textwrap.dedent(code), "    ")
    try:
        with warnings.catch_warnings(action="ignore"):
            wrapped = ast.parse(f"async def block():\n{body}\n    pass")
            compile(wrapped, "<code block>", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Refused(f"line {(error.lineno or 2) - 1} of its code, as rendered, is not Python: {error.msg}") from None
    except (ValueError, RecursionError):
        raise Refused("its code is nested too deeply, or holds a character that Python refuses") from None
    tree = ast.Module(wrapped.body[0].body[:-1], [])  # type: ignore[attr-defined]
    for fault, _ in refusals(tree):
        raise Refused(f"its code {fault}")
    return tree


@functools.cache
def read_prelude(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def call_of(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


class _CPythonRewriter(ast.NodeTransformer):
    """Rewrites code so that the sandbox either does what CPython does, or reports that it may not."""

    def __init__(self, free: set[str]) -> None:
        self.free = free
        """The names that neither the code nor its parameters define."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.free and node.id in _REPLACED:
            node.id = f"__{node.id}"
        elif node.id in self.free and node.id not in GIVEN_NAMES:
            return call_of("__undefined", ast.Constant(node.id))  # The sandbox may have one of its own.
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = node.value.id if isinstance(node.value, ast.Name) and node.value.id in self.free else ""
        if module in MODULES and node.attr not in MODULES[module]:
            return call_of("__lacks", ast.Constant(f"{module}.{node.attr}"))
        if (module, node.attr) in _REPLACED_ATTRIBUTES:
            return ast.Name(f"__{node.attr}", ast.Load())
        return self.generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        if _is_asynchronous(node):
            return call_of("__unsure", ast.Constant("its code awaits inside a generator; put that in square brackets"))
        self.generic_visit(node)
        # What the first `for` goes over is computed at once, and may be awaited.
        source, node.generators[0].iter = node.generators[0].iter, ast.Name("__source", ast.Load())
        takes = ast.arguments([], [ast.arg("__add"), ast.arg("__source")], None, [], [], None, [])
        return call_of(
            "__generator", ast.Lambda(takes, ast.ListComp(call_of("__add", node.elt), node.generators)), source
        )

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        if name in ("sum", "list", "sorted", "min", "max", "join", "set", "tuple", "dict", "extend") and node.args:
            first = node.args[0]
            # These consume the whole generator, so a list does the same.
            if isinstance(first, ast.GeneratorExp) and not _is_asynchronous(first):
                node.args[0] = ast.ListComp(first.elt, first.generators)
        self.generic_visit(node)
        ignores_order = name in _IGNORE_ORDER or name.startswith("__")
        if not ignores_order or any(keyword.arg == "key" for keyword in node.keywords):
            node.args = [_not_a_set(argument) for argument in node.args]
        if name == "pop" and isinstance(node.func, ast.Attribute):
            node.func.value = _not_a_set(node.func.value)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _not_a_set(node.iter)
        return node

    visit_comprehension = visit_For

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _not_a_set(node.value)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        has_format = node.format_spec is not None and node.conversion == -1
        node.value = call_of("__formattable", node.value) if has_format else _not_a_set(node.value)
        return node

    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Expr(call_of("__unsure", ast.Constant("the sandbox does not allow `global`")))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.exc, ast.Call):
            node.exc = call_of("__own", node.exc)
        return node

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        self.generic_visit(node)
        match node.targets:
            case [ast.Subscript(value=container, slice=key)] if not isinstance(key, (ast.Slice, ast.Tuple)):
                return ast.Expr(call_of("__delete", container, key))
        return node

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Report each error to the simulator before the code can catch it, since CPython might not have raised it."""
        reads_message = any(
            isinstance(inner, ast.Name) and inner.id == handler.name
            for handler in node.handlers
            for inner in ast.walk(handler)
        )
        self.generic_visit(node)
        watched = ast.parse(f"try: pass\nexcept Exception as __error: __caught(__error, {reads_message}); raise")
        watched.body[0].body, node.body = node.body, watched.body  # type: ignore[attr-defined]
        return node


def _is_asynchronous(node: ast.GeneratorExp) -> bool:
    """Whether a generator awaits, which makes it one that `sum`, `join` and the like refuse."""
    first, *others = node.generators
    return any(isinstance(inner, ast.Await) for part in (node.elt, *first.ifs, *others) for inner in ast.walk(part))


def _not_a_set(node: ast.expr) -> ast.expr:
    """Wrap an expression so that, if its value is a set, the block's result becomes unknown: a set's order varies."""
    return node if isinstance(node, (ast.Constant, ast.Starred, ast.Lambda)) else call_of("__not_a_set", node)


class _UnknownTracker(ast.NodeTransformer):
    """Rewrites code so that it stops as soon as it reads an input whose value is unknown.

    A list or mapping with one inside is reported too, when it is passed to something that may look at every item.
    """

    def __init__(self, free: set[str], tree: ast.Module) -> None:
        self.free = free
        own = {node.name for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))}
        self.shallow = _LEAVE_ITEMS_UNREAD | own

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return call_of("__known", node) if isinstance(node.ctx, ast.Load) and node.id not in self.free else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return call_of("__known", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Subscript(slice=ast.Constant("output_parameter")) as parameter, "key", ast.Load()):
                parameter.value = self.visit(parameter.value)
                return call_of("__key_of", parameter)
        return self.generic_visit(node)

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.AST]:
        target = ast.parse(ast.unparse(node.target), mode="eval").body
        if any(isinstance(part, ast.Call) for part in ast.walk(target)):  # A call must not be made twice.
            return [self.generic_visit(node)]
        return [ast.Expr(self.visit(target)), self.generic_visit(node)]

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        has_key = any(keyword.arg == "key" and isinstance(keyword.value, ast.Lambda) for keyword in node.keywords)
        self.generic_visit(node)
        if name not in self.shallow and not has_key:
            node.args = [_wholly_known(argument) for argument in node.args]
        if name in ("index", "count", "remove", "sort") and isinstance(node.func, ast.Attribute) and not has_key:
            node.func.value = _wholly_known(node.func.value)
        return call_of("__known", node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node.ops:
            case [ast.In() | ast.NotIn()]:
                node.left, node.comparators = _wholly_known(node.left), [call_of("__searched", node.comparators[0])]
            case [ast.Is() | ast.IsNot()]:
                pass
            case _:
                node.left, *node.comparators = map(_wholly_known, [node.left, *node.comparators])
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Mod):
            node.right = _wholly_known(node.right)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = _wholly_known(node.value)
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        node.subject = _wholly_known(node.subject)
        return node

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        return node  # A pattern takes a name, and no call.


def _wholly_known(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Starred):
        return ast.Starred(_wholly_known(node.value), ast.Load())
    return node if isinstance(node, (ast.Constant, ast.GeneratorExp)) else call_of("__wholly_known", node)
