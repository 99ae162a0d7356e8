"""These rules find faults in code that drives the browser, without running it."""

import ast
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.code.page_faults import Fault
from ..rule import rule
from .code import MOST_FINDINGS, code_finding

if TYPE_CHECKING:
    from ...model.code.page.uses import Flow

# Each rule imports its search only for a workflow that has such code, so that others do not pay for the import.


def _findings(workflow: Analysis, find: Callable[["Flow"], Iterator[Fault]]) -> Iterator[Finding]:
    for block, flow in workflow.page_flows.items():
        for node, words, suggestion, _ in islice(find(flow), MOST_FINDINGS):
            # A chain may take many lines, and the name at fault is its last.
            named = node.func if isinstance(node, ast.Call) else node
            line = named.end_lineno if isinstance(named, ast.Attribute) else named.lineno
            yield code_finding(workflow, block, line or 1, words, suggestion)


@rule("missing-await", Severity.WARNING)
def missing_await(workflow: Analysis) -> Iterator[Finding]:
    """A code block calls an async function and never awaits it, or has `with` where Playwright needs `async with`.

    The call never happens. The block may still complete, with a click left out or a coroutine in place of a value.

    Example:
        - blocks: [{block_type: code, label: export, code: 'page.click("#export")'}]
        + blocks: [{block_type: code, label: export, code: 'await page.click("#export")'}]
    """
    if workflow.page_flows:
        from ...model.code.page_faults.awaits import missing_awaits

        yield from _findings(workflow, missing_awaits)


@rule("needless-await", Severity.WARNING)
def needless_await(workflow: Analysis) -> Iterator[Finding]:
    """A code block awaits what cannot be awaited, such as a locator or `page.url`.

    Python raises a TypeError there.

    Example:
        - blocks: [{block_type: code, label: read, code: address = await page.url}]
        + blocks: [{block_type: code, label: read, code: address = page.url}]
    """
    if workflow.page_flows:
        from ...model.code.page_faults.awaits import needless_awaits

        yield from _findings(workflow, needless_awaits)


@rule("unknown-method", Severity.WARNING)
def unknown_method(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a method that Playwright or a text, list or dict does not have, or takes a locator for a list.

    Python raises an error there. A name counts as known if any Playwright that Skyvern may use has it.

    Example:
        - blocks: [{block_type: code, label: pause, code: await page.waitForTimeout(500)}]
        + blocks: [{block_type: code, label: pause, code: await page.wait_for_timeout(500)}]
    """
    if workflow.page_flows:
        from ...model.code.page_faults.calls import unknown_members

        yield from _findings(workflow, unknown_members)


@rule("wrong-call", Severity.WARNING)
def wrong_call(workflow: Analysis) -> Iterator[Finding]:
    """A code block gives a method or function wrong arguments, never calls one, or calls a property.

    Python raises a TypeError there, or the method does not run.

    Example:
        - blocks: [{block_type: code, label: reload, code: 'await page.reload({"timeout": 500})'}]
        + blocks: [{block_type: code, label: reload, code: 'await page.reload(timeout=500)'}]
    """
    if workflow.page_flows:
        from ...model.code.page_faults.calls import wrong_calls

        yield from _findings(workflow, wrong_calls)


@rule("invalid-selector", Severity.WARNING)
def invalid_selector(workflow: Analysis) -> Iterator[Finding]:
    """A code block has a selector that Playwright cannot parse.

    The first call that uses it fails, whatever the page holds.

    Example:
        - blocks: [{block_type: code, label: export, code: 'await page.click("a:contains(''Export'')")'}]
        + blocks: [{block_type: code, label: export, code: 'await page.click("a:has-text(''Export'')")'}]
    """
    if workflow.page_flows:
        from ...model.code.page_faults.choices import invalid_selectors

        yield from _findings(workflow, invalid_selectors)


@rule("invalid-choice", Severity.WARNING)
def invalid_choice(workflow: Analysis) -> Iterator[Finding]:
    """A code block names a role, key, state, event or other choice that Playwright does not know.

    Playwright refuses the call, or waits in vain for such an element or event.

    Example:
        - blocks: [{block_type: code, label: submit, code: 'await page.keyboard.press("Return")'}]
        + blocks: [{block_type: code, label: submit, code: 'await page.keyboard.press("Enter")'}]
    """
    if workflow.page_flows:
        from ...model.code.page_faults.choices import invalid_choices

        yield from _findings(workflow, invalid_choices)
