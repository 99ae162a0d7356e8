"""Tells, without running it, that a code block fails whatever the page and its unknown inputs hold."""

import ast
from functools import lru_cache
from typing import NamedTuple

from ...model.code import syntax
from ...model.code.control_flow import raised_error_code, sure_failure
from ...model.code.faults import CodeFaults, Inputs
from ...model.code.refusals import refusals
from ...wording import escaped, quote


class SureFailure(NamedTuple):
    reason: str
    line: int = 0
    """The line at which the code fails, unless it has failed before. It is 0 if none of the code runs."""
    error_code: str = ""
    message: str | None = None
    """The reason that the code gives with its error code, if that is written out."""


@lru_cache(256)
def sure_failure_of(code: str, inputs: Inputs) -> SureFailure | None:
    """Say how the code fails on every path, or return None. It may still have templates, whose values are unknown."""
    tree = None if "{%" in code else syntax.parse(code)
    if not isinstance(tree, ast.Module):
        return None
    for fault, _ in refusals(tree):
        return SureFailure(f"its code {fault}")
    faults = CodeFaults(tree, inputs)
    if faults.variables.has_rendered_code:
        return None
    from ...model.code.page_faults.errors import raising_nodes  # It is slow to import, and most runs never get here.

    faulty = raising_nodes(tree, inputs) | _faulty_nodes(faults)
    if (culprit := sure_failure(tree, faulty)) is None:
        return None
    if culprit in faulty:
        return SureFailure(f"line {culprit.lineno} of its code {faulty[culprit]}", culprit.lineno)
    statement = escaped(" ".join(code.split("\n")[culprit.lineno - 1 : culprit.end_lineno]).strip()[:300])
    reason = f"every run of its code comes to line {culprit.lineno}, or to another that raises: {statement}"
    match culprit:
        case ast.Raise(ast.Call(args=[_, message])) if error_code := raised_error_code(culprit):
            return SureFailure(reason, culprit.lineno, error_code, syntax.written_text(message))
    return SureFailure(reason, culprit.lineno)


def _faulty_nodes(faults: CodeFaults) -> dict[ast.AST, str]:
    """Return the parts of the code that raise an error, each with the words for it."""
    undefined = [] if faults.inputs.is_open else faults.undefined
    return {
        **{name: f"uses {quote(name.id)}, which is not defined" for name in undefined},
        **{name: f"reads {quote(name.id)} before it is set" for name in faults.unset},
        **{node: f"uses {module}.{node.attr}, which Skyvern lacks" for node, module in faults.missing_members},
        **{one.node: f"uses the credential {quote(one.key)} in a way that raises an error" for one in faults.misuses},
    }
