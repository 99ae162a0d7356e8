"""Tells a browser that crashed or was closed, which is no fault of the workflow, from one that its code closed.

The error is the same in both cases, so this reads the code.
"""

import ast
import re

from workflow_copilot.resources import Resources
from workflow_copilot.runs.explain.rules import Rule, Rules
from workflow_copilot.runs.record import HEADER_ERROR_CHARS, failed_block
from workflow_copilot.store import Tx, workflows
from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow import WorkflowText

BROWSER_LOST = "browser-lost"
CLOSED_BY_CODE = Rule(
    name="invalid-code",
    category="workflow_definition",
    summary="This run stopped because the workflow's code closed a page or the browser, which was then used again.",
    next_step="Remove that call of close(), or move it after the last use.",
)

_BUILT_IN_RULES = Rules()
_WAS_CLOSED = re.compile(r"(?i)been closed|(target|page|browser) closed|page is missing")


async def find_rule(resources: Resources, organization: str, run: Run, block: BlockRun | None = None) -> Rule | None:
    """Return the rule that explains a failure if that is the loss of the browser, by whoever's fault.

    That is CLOSED_BY_CODE, or the rule BROWSER_LOST. By default the block is the one that ended the run.
    """
    block = block or failed_block(run) or BlockRun(label=run.failed_block_label)
    error = (block.failure_reason or run.error)[:HEADER_ERROR_CHARS]
    rule = _BUILT_IN_RULES.match(Run(status=RunStatus.RUN_STATUS_FAILED, error=error))
    if rule is None or rule.name != BROWSER_LOST:
        return None
    if not (run.workflow_id and block.label and _WAS_CLOSED.search(error)):
        return rule
    text = resources.text(organization, await resources.database.read(_text_of, organization, run))
    return CLOSED_BY_CODE if await resources.workers.run(_closes_what_it_needs, text, block.label) else rule


async def _text_of(tx: Tx, organization: str, run: Run) -> str:
    """Read the text that ran or, if that is not known, the latest."""
    ran = await workflows.text_that_ran(tx, organization, run)
    return ran or (await workflows.get(tx, organization, run.workflow_id)).yaml


def _closes_what_it_needs(text: WorkflowText, label: str) -> bool:
    """Whether a block's code closes a page and goes on to use it, or code before that block closes the browser."""
    workflow = text.workflow_or_empty
    if (failed := workflow.by_label.get(label)) is None:
        return False
    trees = {block: tree for block, tree in workflow.code.items() if isinstance(tree, ast.Module)}
    for block, tree in trees.items():
        for call, closed in _closings(tree):
            # Skyvern gives the next block a new page, so only closing the whole browser harms that one.
            is_browser = closed.endswith(("context", "browser"))
            if block is failed:
                name = "page" if is_browser else closed
                names = _made_from(tree, name)
                if any(_uses(later, names) for later in _awaited_after(tree, call, name)):
                    return True
            elif is_browser and workflow.may_precede(block, failed):
                return True
    return False


def _closings(tree: ast.Module) -> list[tuple[ast.Await, str]]:
    """Find each `await x.close()`, with the text of its `x`."""
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Await(value=ast.Call(func=ast.Attribute(value=closed, attr="close"))):
                found.append((node, ast.unparse(closed)))
    return found


def _awaited_after(tree: ast.Module, call: ast.Await, name: str) -> list[ast.Await]:
    """Find what is awaited after a call and before `name` gets a new value: below it, or in a loop's next pass."""
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name)
    bound = [node.lineno for node in names if isinstance(node.ctx, ast.Store)]
    first, last = call.lineno, min((line for line in bound if line > call.lineno), default=10**9)
    for loop in ast.walk(tree):
        if isinstance(loop, ast.For | ast.While) and loop.lineno <= call.lineno <= (end := loop.end_lineno or 0):
            first = first if any(loop.lineno <= line <= end for line in bound) else min(first, loop.lineno)
    awaited = (node for node in ast.walk(tree) if isinstance(node, ast.Await) and node is not call)
    return [node for node in awaited if first <= node.lineno < last]


def _made_from(tree: ast.Module, name: str) -> set[str]:
    """Return a page's name, and those of the locators that are made from it."""
    names = {name}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) and _uses(node.value, names):
            names |= {target.id for target in node.targets if isinstance(target, ast.Name)}
    return names


def _uses(expression: ast.AST, names: set[str]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(expression))
