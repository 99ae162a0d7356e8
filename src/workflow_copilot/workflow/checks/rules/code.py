"""These rules find faults in the Python of code blocks."""

import ast
import sys
from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import span_of
from ...format.code_names import GIVEN_NAMES, MODULES, WITHHELD_BUILT_INS
from ...format.schema import LOOP_VARIABLES, RUN_VARIABLES
from ...model.analysis import Analysis, Finding
from ...model.code_refusals import GIVEN_MODULES, SUSPECT, refusals
from ...model.parts import Block
from ...model.python_code import SyntaxFault, free_names, words
from ...model.references import listed_keys
from ...wording import escaped, quote
from ..rule import rule


@rule("python-syntax", Severity.ERROR)
def python_syntax(workflow: Analysis) -> Iterator[Finding]:
    """The code of a code block is not valid Python.

    The block cannot run.

    Example:
        - blocks: [{block_type: code, label: add, code: "total = (1 + 2"}]
        + blocks: [{block_type: code, label: add, code: "total = (1 + 2)"}]
    """
    for block, parsed in workflow.code.items():
        if isinstance(parsed, SyntaxFault):
            message = f"the code of {block} is not valid Python: {escaped(parsed.message)}; see its line {parsed.line}"
            yield Finding(block, ("code",), message, offsets=_code_line(workflow, block, parsed.line))


def code_finding(workflow: Analysis, block: Block, line: int, fault: str, suggestion: str = "") -> Finding:
    """Return a finding at a line of a block's code, with the message `the code of block "a" <fault>`.

    Where the text does not show the code line by line, as in JSON, the message names the line.
    """
    offsets = _code_line(workflow, block, line)
    where = f"line {line} of the code" if offsets is None and "\n" in block.text("code").strip() else "the code"
    return Finding(block, ("code",), f"{where} of {block} {fault}", suggestion, offsets=offsets)


def _code_line(workflow: Analysis, block: Block, line: int) -> tuple[int, int] | None:
    """Return the offsets in the workflow's text of a line of a block's code. None unless the code is a `|` scalar."""
    span = span_of(block.data, "code")
    lines = workflow.source.text[span.start : span.end].split("\n") if span and span.style == "|" else []
    if span is None or line >= len(lines):
        return None
    start = span.start + sum(map(len, lines[:line])) + line
    return start + len(lines[line]) - len(lines[line].lstrip()), start + len(lines[line].rstrip("\r"))


_MOST_FINDINGS = 20


@rule("forbidden-code", Severity.ERROR)
def forbidden_code(workflow: Analysis) -> Iterator[Finding]:
    """A code block imports a module, or uses a name, an attribute or a form of `ErrorCode` that Skyvern refuses.

    The run fails at that block.

    Example:
        - blocks: [{block_type: code, label: add, code: "import json; text = json.dumps(1)"}]
        + blocks: [{block_type: code, label: add, code: "text = json.dumps(1)"}]
    """
    for block, tree in workflow.code.items():
        if isinstance(tree, ast.Module) and SUSPECT.search(block.text("code")):
            for fault, line in list(dict(refusals(tree)).items())[:_MOST_FINDINGS]:
                yield code_finding(workflow, block, line, fault)


@rule("unlisted-parameter", Severity.WARNING)
def unlisted_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a parameter or result that is not in its `parameter_keys`.

    Code sees only the keys that are listed there, so the name is undefined.

    Example:
          parameters: [{parameter_type: workflow, key: price, workflow_parameter_type: float}]
        - blocks: [{block_type: code, label: add, code: total = price * 2}]
        + blocks: [{block_type: code, label: add, code: total = price * 2, parameter_keys: [price]}]
    """
    for block, tree in workflow.code.items():
        unlisted = words(block.text("code")).difference(listed_keys(block), GIVEN_NAMES)
        suspects = {word for word in unlisted if word in workflow.by_key or workflow.output_of(word)}
        if suspects and isinstance(tree, ast.Module):
            for name in sorted(suspects & free_names(tree)):
                message = f"the code of {block} uses {quote(name)}, which it cannot see; add it to parameter_keys"
                yield Finding(block, ("code",), message, needle=name)


_MODULES = {*sys.stdlib_module_names, "requests", "httpx"} - MODULES.keys()
_REASONS = {
    **dict.fromkeys(_MODULES, f"which Skyvern does not provide; its only modules are {GIVEN_MODULES}"),
    **dict.fromkeys(WITHHELD_BUILT_INS, "which Skyvern leaves out of Python's built-ins"),
    **{name: f"which only templates can see; write {{{{ {name} }}}}" for name in LOOP_VARIABLES | RUN_VARIABLES},
}


@rule("unavailable-name", Severity.WARNING)
def unavailable_name(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a module, built-in or loop variable that Skyvern does not give it.

    The name is undefined when the code runs.

    Example:
        - blocks: [{block_type: code, label: pause, code: time.sleep(1)}]
        + blocks: [{block_type: code, label: pause, code: await asyncio.sleep(1)}]
    """
    for block, tree in workflow.code.items():
        unlisted = words(block.text("code")).difference(listed_keys(block))
        suspects = {word for word in unlisted if word in _REASONS and word not in workflow.by_key}
        if suspects and isinstance(tree, ast.Module):
            for name in sorted(suspects & free_names(tree)):
                message = f"the code of {block} uses {quote(name)}, {_REASONS[name]}"
                yield Finding(block, ("code",), message, needle=name)
