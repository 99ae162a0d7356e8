"""Computes the Flow of each code block, within a limit on the work."""

import ast
from collections.abc import Mapping

from ...parts import Block, Parameter
from ...references import listed_keys
from ..given_names import credential_of
from .uses import Flow
from .values import (
    CREDENTIAL,
    DATA,
    NUMBER,
    Value,
)
from .walk import TooMuchWork, Walk

# The steps that all the code of one workflow may take. That is about a second, and some 10,000 lines of usual code.
_MOST_STEPS = 250_000


def flows(trees: Mapping[Block, ast.Module], parameters: Mapping[str, Parameter]) -> dict[Block, Flow]:
    """Return the flow of each block's code, except where that would take too long."""
    found, steps = {}, _MOST_STEPS
    for block, tree in trees.items():
        listed = {key: _parameter_value(parameters.get(key)) for key in listed_keys(block)}
        walk = Walk(listed, steps, _lines_with_statements(block.text("code")))
        try:
            found[block] = walk.whole(tree)
        except TooMuchWork:
            break
        except RecursionError:
            pass
        steps = walk.steps
    return found


def flow_of(tree: ast.Module, listed: Mapping[str, Value]) -> Flow | None:
    """Return the flow of one block's code, which has no `{% %}`, given the values of its `parameter_keys`."""
    try:
        return Walk(listed, _MOST_STEPS, set()).whole(tree)
    except (TooMuchWork, RecursionError):
        return None


def _parameter_value(parameter: Parameter | None) -> Value:
    match parameter and parameter.data:
        case {"parameter_type": "workflow", "workflow_parameter_type": "integer" | "float"}:
            return NUMBER
    return CREDENTIAL if parameter and credential_of(parameter.data) else DATA


def _lines_with_statements(code: str) -> set[int]:
    return {number for number, line in enumerate(code.split("\n"), 1) if "{%" in line} if "{%" in code else set()
