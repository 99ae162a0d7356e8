"""Turns a block's Python into a program for the sandbox, with the names that Skyvern gives it and no others."""

import ast
import functools
import textwrap
import warnings
from dataclasses import dataclass
from importlib.resources import files

from ...model.python_code import BROWSER_NAMES, free_names, why_refused
from .fitting import GIVEN, Fitter
from .watching import Watcher

_NEVER_PARAMETERS = frozenset(["asyncio", "json", "re", "print", "sleep", "ErrorCode", "page", "otp"])


class Refused(Exception):
    """Skyvern fails the block without running its code."""


@dataclass(frozen=True)
class Program:
    text: str
    """It takes `__inputs`, a list. It gives its result and those inputs, each as JSON, and what it raised."""
    inputs: tuple[str, ...]
    uses_browser: bool
    missing_names: set[str]
    """It reads these, and nothing defines them."""


@functools.lru_cache(256)
def program_of(code: str, keys: tuple[str, ...], *, has_holes: bool) -> Program:
    """`keys` are the block's `parameter_keys`, and `has_holes` is whether any part of their values is unknown.

    Raises Refused.
    """
    tree = _parse(code)
    nodes = list(ast.walk(tree))
    if fault := next(filter(None, map(why_refused, nodes)), ""):
        raise Refused(f"its code {fault}")
    mentioned = {node.id for node in nodes if isinstance(node, ast.Name)}
    parameters = [key for key in dict.fromkeys(keys) if key not in _NEVER_PARAMETERS]
    inputs = tuple(key for key in parameters if key in mentioned)
    free = free_names(tree).difference(parameters)

    function = ast.parse(f"async def __block({', '.join(inputs)}): return __variables(locals(), {parameters})")
    try:
        watched = Watcher(free, tree).visit(tree) if has_holes else tree
        function.body[0].body[:0] = Fitter(free).visit(watched).body  # type: ignore[attr-defined]
        text = f"{_prelude()}\n{ast.unparse(ast.fix_missing_locations(function))}\nawait __run(__block, __inputs)"
    except (RecursionError, ValueError):
        text = "__unsure('its code is nested too deeply for the sandbox, or has an f-string that it cannot take')"
    return Program(text, inputs, not free.isdisjoint(BROWSER_NAMES), free - GIVEN)


def _parse(code: str) -> ast.Module:
    """Skyvern indents the code as a coroutine's body, and so also the later lines of each string that has several."""
    body = textwrap.indent(textwrap.dedent(code), "    ")
    try:
        with warnings.catch_warnings(action="ignore"):
            wrapped = ast.parse(f"async def block():\n{body}\n    pass")
            compile(wrapped, "<code block>", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Refused(f"line {(error.lineno or 2) - 1} of its code, as rendered, is not Python: {error.msg}") from None
    except (ValueError, RecursionError):
        raise Refused("its code is nested too deeply, or holds a character that Python refuses") from None
    return ast.Module(wrapped.body[0].body[:-1], [])  # type: ignore[attr-defined]


@functools.cache
def _prelude() -> str:
    return files(__package__).joinpath("prelude.txt").read_text()
