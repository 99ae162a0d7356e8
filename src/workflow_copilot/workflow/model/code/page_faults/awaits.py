"""Searches code for an `await` that it lacks or must not have."""

import ast
from collections.abc import Iterator
from types import CoroutineType

from ....wording import quote
from ..page.uses import Flow
from ..page.values import NONE, Coroutine, Function, Instance, Row, Text, type_of
from . import Fault, name_of

_USE_ASYNC_WITH = "write async with before it, and put the action that causes the event inside"


def missing_awaits(flow: Flow) -> Iterator[Fault]:
    for node, value in flow.values.items():
        parent = flow.parents[node]
        if isinstance(value, Coroutine) and isinstance(node, (ast.Call, ast.Attribute)):
            if flow.is_never_awaited(node):
                verb = "calls" if isinstance(node, ast.Call) else "reads"
                yield Fault(
                    node,
                    f"{verb} {name_of(node)} without await, {_effect_and_fix(flow, node)}",
                    raised_by=_failing_use(node, parent),
                )
        elif type_of(value) == "wait":
            if isinstance(parent, ast.withitem) and isinstance(flow.parents[parent], ast.With):
                yield Fault(node, f"has {name_of(node)} in a plain with; write async with", raised_by=node)
            elif isinstance(parent, ast.Expr):
                yield Fault(node, f"calls {name_of(node)} by itself, which waits for nothing; {_USE_ASYNC_WITH}")
    if function := _function_in_place_of_the_code(flow):
        fix = "Skyvern runs the block's own lines, so await it on the last one"
        yield Fault(function, f"defines {quote(function.name)} but never calls it; {fix}")


def _function_in_place_of_the_code(flow: Flow) -> ast.AsyncFunctionDef | None:
    """Return the last async function that nothing names, if the code awaits things only inside its functions."""
    functions = [node for node in flow.parents if isinstance(node, ast.AsyncFunctionDef)]
    awaits = [node for node in flow.parents if isinstance(node, ast.Await)] if functions else []
    if not awaits or any(isinstance(flow.function_around(node), ast.Module) for node in awaits):
        return None
    named = {node.id for node in flow.parents if isinstance(node, ast.Name)}
    unused = (one for one in reversed(functions) if isinstance(flow.parents[one], ast.Module) and one.name not in named)
    return next(unused, None)


def _failing_use(node: ast.expr, parent: ast.AST) -> ast.expr | None:
    """Return the expression around a coroutine if Python cannot apply it to one."""
    if isinstance(parent, ast.Attribute):
        return None if hasattr(CoroutineType, parent.attr) else parent
    return parent if isinstance(parent, ast.Subscript) and parent.value is node else None


def _effect_and_fix(flow: Flow, node: ast.expr) -> str:
    parent = flow.parents[node]
    if isinstance(parent, ast.withitem):
        return "in a with statement; only Playwright's expect_ methods can stand there"
    if isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is node:
        after = f".{parent.attr}" if isinstance(parent, ast.Attribute) else "[...]"
        return f"so {quote(after)} applies to a coroutine; await the call itself, in parentheses: (await ...)"
    effect = "so it never runs" if isinstance(parent, ast.Expr) else "so it gets a coroutine in place of the result"
    around = flow.function_around(node)
    if isinstance(around, ast.Lambda):
        return f"{effect}; a lambda cannot await, so write an async def"
    if isinstance(around, ast.FunctionDef):
        return f"{effect}; put await before it, and make {quote(around.name)} an async def"
    return f"{effect}; put await before it"


def needless_awaits(flow: Flow) -> Iterator[Fault]:
    for node, value in flow.values.items():
        parent = flow.parents[node]
        if isinstance(parent, ast.Await):
            if type_of(value) == "wait":
                yield Fault(
                    node, f"awaits {name_of(node)}, which cannot be awaited; {_USE_ASYNC_WITH}", raised_by=parent
                )
            elif isinstance(value, Function):
                yield Fault(
                    node, f"awaits the function {name_of(node)} without calling it; add parentheses", raised_by=parent
                )
            # A variable that is None here may be waiting for a value that this check cannot see.
            elif isinstance(value, (Instance, Text, Row)) and (value != NONE or isinstance(node, ast.Call)):
                yield Fault(
                    node, f"awaits {name_of(node)}, which gives nothing to await; {_fix(flow, node)}", raised_by=parent
                )
        elif type_of(value) == "list" and _is_async_loop_over(parent, node):
            yield Fault(node, "has async for over a list; write a plain for")


def _is_async_loop_over(loop: ast.AST, node: ast.expr) -> bool:
    return getattr(loop, "iter", None) is node and getattr(loop, "is_async", isinstance(loop, ast.AsyncFor))


def _fix(flow: Flow, node: ast.expr) -> str:
    if isinstance(node, ast.Call) and isinstance(flow.values.get(node.func), Function):
        return "remove the await, or make it an async def"
    return "remove the await" + (", and await an action on it" if type_of(flow.values[node]) == "Locator" else "")
