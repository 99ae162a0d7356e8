"""Follows the paths through a code block's statements, to tell what happens on all of them."""

import ast
from collections.abc import Iterable, Iterator, Mapping

from .syntax import is_rendered, written_text

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_FUNCTIONS = 20  # Each that always raises costs a walk of the whole tree.
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)

Culprit = ast.stmt | ast.expr
"""A `raise`, or a part of the code that raises whenever it is evaluated."""
_Raising = Mapping[ast.AST, Culprit]
"""The expressions that raise whenever they are evaluated, each with the place where that happens."""


def sure_failure(tree: ast.Module, faulty: Iterable[ast.AST] = ()) -> Culprit | None:
    """Return where the code raises if it does so on every path, or None. The `faulty` nodes raise when evaluated."""
    raising: dict[ast.AST, Culprit] = {node: node for node in faulty if isinstance(node, Culprit)}
    try:
        for function in [node for node in tree.body if isinstance(node, _FUNCTIONS)][:_MOST_FUNCTIONS]:
            if culprit := _first_failure(function.body, raising):
                raising |= dict.fromkeys(_calls_of(function, tree), culprit)
        return _first_failure(tree.body, raising)
    except RecursionError:  # Each `elif` is one level deeper.
        return None


def _calls_of(function: ast.FunctionDef | ast.AsyncFunctionDef, tree: ast.Module) -> list[ast.AST]:
    """Return the expressions that are sure to run the body of one of the code's own functions."""
    if function.decorator_list or any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function)):
        return []
    calls: list[ast.AST] = []
    for node in ast.walk(tree):
        match node:
            case ast.Await(ast.Call(ast.Name(function.name))) if isinstance(function, ast.AsyncFunctionDef):
                calls.append(node)
            case ast.Call(ast.Name(function.name)) if isinstance(function, ast.FunctionDef):
                calls.append(node)
            case ast.Name(function.name, ast.Store()) | ast.arg(function.name):
                return []
            case ast.FunctionDef(function.name) | ast.AsyncFunctionDef(function.name) if node is not function:
                return []
    return calls


def _first_failure(body: list[ast.stmt], faulty: _Raising) -> Culprit | None:
    for statement in body:
        if culprit := _failure(statement, faulty):
            return culprit
        if any(exits([statement])):
            return None
    return None


def _failure(statement: ast.stmt, faulty: _Raising) -> Culprit | None:
    for node in evaluated(statement):
        if node in faulty:
            return faulty[node]
    match statement:
        case ast.Raise():
            return statement
        case ast.Assert(test) if _truth(test) is False:
            return statement
        case ast.If(test, body, otherwise):
            taken = {True: [body], False: [otherwise], None: [body, otherwise]}[_truth(test)]
            return _failure_of_all(taken, faulty)
        case ast.While(test, body) if _truth(test):
            return _first_failure(body, faulty)
        case ast.For(_, items, body) if _has_an_item(items) and (culprit := _first_failure(body, faulty)):
            return culprit
        case ast.For() | ast.AsyncFor() | ast.While() if not any(
            isinstance(way_out, (ast.Return, ast.Break)) for way_out in exits(statement.body)
        ):
            return _first_failure(statement.orelse, faulty)
        # Playwright's context managers let an error through. One that the code defines itself may not.
        case ast.With(items, body) | ast.AsyncWith(items, body) if all(
            isinstance(getattr(item.context_expr, "func", None), ast.Attribute) for item in items
        ):
            return _first_failure(body, faulty)
        case ast.Try(body, handlers, otherwise, last) if not any(exits(last)):
            paths = [body + otherwise, *(handler.body for handler in handlers)]
            return _failure_of_all(paths, faulty) or _first_failure(last, faulty)
    return None


def _failure_of_all(paths: list[list[ast.stmt]], faulty: _Raising) -> Culprit | None:
    culprits = [_first_failure(path, faulty) for path in paths]
    return culprits[0] if all(culprits) else None


def _has_an_item(items: ast.expr) -> bool:
    match items:
        case ast.List([first, *_]) | ast.Tuple([first, *_]):
            return isinstance(first, ast.Constant) and not is_rendered(first.value)
        case ast.Call(ast.Name("range"), [ast.Constant(int(count))]):
            return count > 0 and not is_rendered(count)
    return False


def _truth(test: ast.expr) -> bool | None:
    """Return the value of a test that is a constant, or None."""
    return bool(test.value) if isinstance(test, ast.Constant) and not is_rendered(test.value) else None


def evaluated(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of an expression, or of a statement's first line, that are evaluated whatever the data is."""
    todo = [node]
    while todo:
        yield (node := todo.pop())
        match node:
            case ast.BoolOp(values=[first, *_]) | ast.IfExp(test=first) | ast.Assert(test=first):
                todo.append(first)
            case ast.Compare(left, _, [right, *_]):
                todo += [right, left]
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                todo.append(node.generators[0].iter)
            case ast.For(iter=first) | ast.AsyncFor(iter=first):
                todo.append(first)
            case ast.AnnAssign(value=value):
                todo += [value] if value else []
            case ast.Lambda():
                pass
            case _:
                parts = (ast.expr, ast.keyword, ast.withitem)
                todo += reversed([child for child in ast.iter_child_nodes(node) if isinstance(child, parts)])


def exits(body: Iterable[ast.AST]) -> Iterator[ast.Return | ast.Break | ast.Continue]:
    """Yield the statements that jump out of a list of statements."""
    todo = [(statement, False) for statement in body]
    while todo:
        node, is_in_loop = todo.pop()
        if isinstance(node, ast.Return) or (isinstance(node, (ast.Break, ast.Continue)) and not is_in_loop):
            yield node
        elif isinstance(node, _LOOPS):
            todo += [(inner, True) for inner in node.body] + [(inner, is_in_loop) for inner in node.orelse]
        elif not isinstance(node, (ast.expr, *_DEFINITIONS)):
            todo += [(inner, is_in_loop) for inner in ast.iter_child_nodes(node)]


def may_reach_end(body: list[ast.stmt]) -> bool:
    """Return whether a run may get past these statements, without a `return` or an error."""
    todo = [body]
    while todo:
        statements = todo.pop()
        if any(isinstance(statement, (ast.Return, ast.Raise)) for statement in statements):
            continue
        match statements[-1] if statements else None:
            case ast.If(_, inner, otherwise):
                todo += [inner, otherwise]
            case ast.With(_, inner) | ast.AsyncWith(_, inner):
                todo.append(inner)
            case ast.Try(inner, handlers, otherwise):
                todo += [inner + otherwise, *(handler.body for handler in handlers)]
            case ast.While(test, inner) if _truth(test) and not any(isinstance(one, ast.Break) for one in exits(inner)):
                pass
            case _:
                return True
    return False


def raised_error_code(node: ast.AST) -> str | None:
    """Return the code of a `raise ErrorCode("CODE", reason)`, or None for any other node."""
    match node:
        case ast.Raise(ast.Call(ast.Name("ErrorCode"), [code, _])):
            return written_text(code)
    return None


def caught_names(handler: ast.ExceptHandler) -> set[str]:
    """Return the names of the errors that an `except` lists. A bare one counts as `except Exception`."""
    if handler.type is None:
        return {"Exception"}
    return {getattr(error, "id", "") for error in getattr(handler.type, "elts", [handler.type])}


def expecting(nodes: Iterable[ast.AST], *errors: str) -> set[ast.AST]:
    """Return all that stands in a `try` among these nodes, if that catches one of these errors by its name."""
    return {
        inner
        for node in nodes
        if isinstance(node, ast.Try) and any(caught_names(handler).intersection(errors) for handler in node.handlers)
        for statement in node.body
        for inner in ast.walk(statement)
    }
