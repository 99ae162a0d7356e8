"""Tells the simulator which parts of page code raise an error, whatever the page holds."""

import ast

from ..faults import Inputs
from ..page.flow import flow_of
from ..page.values import CREDENTIAL, DATA
from .awaits import missing_awaits, needless_awaits
from .calls import unknown_members, wrong_calls
from .choices import invalid_selectors


def raising_nodes(tree: ast.Module, inputs: Inputs) -> dict[ast.AST, str]:
    """Return the expressions that raise an error whenever they are evaluated, each with the words for it."""
    flow = flow_of(tree, dict.fromkeys(inputs.keys, DATA) | {key: CREDENTIAL for key, _ in inputs.credentials})
    if flow is None:
        return {}
    searches = (missing_awaits, needless_awaits, wrong_calls, unknown_members, invalid_selectors)
    return {fault.raised_by: fault.words for search in searches for fault in search(flow) if fault.raised_by}
