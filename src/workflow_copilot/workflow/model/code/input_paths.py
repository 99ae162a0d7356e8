"""Finds the paths that a code block reads in its inputs, through its variables and loops."""

import ast
from collections.abc import Collection

from ..paths import DataPath
from .control_flow import expecting
from .syntax import is_rendered, written_text
from .variables import CHANGING_METHODS, ItemOf, Value, Variables

_MOST_STEPS = 40  # This also ends a circle such as `x = x["next"]`.


def _path_of(variables: Variables, names: Collection[str], value: Value) -> DataPath | None:
    """Return the part of one of these inputs that a value surely is, or None."""
    steps: list[str | int | None] = []
    for _ in range(_MOST_STEPS):
        match value:
            case ast.Name(name) if value not in variables.of:
                return DataPath(name, tuple(reversed(steps))) if name in names else None
            case ast.Name(name) if name not in names:
                value = _value_at(value, variables.of[value].values)
            case ast.Subscript(inner, ast.Slice()) | ast.BoolOp(ast.Or(), [inner, ast.Dict([]) | ast.List([])]):
                value = inner
            case ast.Call(ast.Name("sorted" | "list" | "reversed") as call, [inner]) if call not in variables.of:
                value = inner
            case ast.Subscript(inner, key) | ast.Call(ast.Attribute(inner, "get"), [key, *_]):
                step = key.value if isinstance(key, ast.Constant) else None
                steps.append(step if isinstance(step, (str, int)) and not is_rendered(step) else None)
                value = inner
            case ItemOf(inner):
                steps.append(None)
                value = inner
            case _:
                break
    return None


def _value_at(read: ast.Name, values: list[Value]) -> Value:
    """Return what a variable holds where it is read: its only value, or an item of the last loop that has begun."""
    if len(values) == 1:
        return values[0]
    loops = [value for value in values if isinstance(value, ItemOf)]
    begun = [loop for loop in loops if loop.items.lineno < read.lineno] if len(loops) == len(values) else []
    return max(begun, key=lambda loop: loop.items.lineno, default=None)


def parts_of_inputs(variables: Variables, names: Collection[str]) -> dict[ast.expr, DataPath]:
    """Return the expressions that give one of these inputs or a part of one, unless the code may have changed that."""
    nodes = [node for node in variables.nodes if isinstance(node, (ast.Name, ast.Subscript, ast.Call))]
    paths: dict[ast.expr, DataPath] = {node: path for node in nodes if (path := _path_of(variables, names, node))}
    changed, set_keys = set(), set()
    for node in variables.nodes if paths else ():
        match node:
            case ast.Attribute(target, method) if method in CHANGING_METHODS and target in paths:
                changed.add(paths[target].name)
            case ast.Subscript(target, key, ast.Store()) if (name := written_text(key)) is not None:
                set_keys.add(name)
            case ast.Subscript(target, _, ast.Store()) if target in paths:
                changed.add(paths[target].name)
    return {node: path for node, path in paths.items() if path.name not in changed and set_keys.isdisjoint(path.steps)}


def expected_paths(variables: Variables, names: Collection[str]) -> dict[DataPath, int]:
    """Return the paths that the code reads in these inputs and does not allow to be missing, each with its line."""
    paths = {node: path for node, path in parts_of_inputs(variables, names).items() if not isinstance(node, ast.Name)}
    if not paths:
        return {}
    optional, tested_keys = expecting(variables.nodes, "KeyError", "LookupError"), set()
    for node in variables.nodes:
        match node:
            case ast.Compare(key, [ast.In() | ast.NotIn()]) if (name := written_text(key)) is not None:
                tested_keys.add(name)
            # As in `found.get("total") or found["sum"]`, which tries two places.
            case ast.BoolOp(ast.Or(), options) if sum(one in paths for one in options) > 1:
                optional.update(ast.walk(node))
            case ast.Call(ast.Attribute(_, "get"), [_, default]) if node in paths and default in paths:
                optional.update(ast.walk(node))
    return {
        path: node.lineno
        for node, path in sorted(paths.items(), key=lambda read: -read[0].lineno)
        if path.steps and node not in optional and tested_keys.isdisjoint(path.steps)
    }
