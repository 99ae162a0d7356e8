"""These rules find faults in the Python of code blocks."""

import ast
from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import span_of
from ...model.analysis import Analysis, Finding
from ...model.code.control_flow import exits, raised_error_code, sure_failure
from ...model.code.faults import UNUSABLE_DESCRIPTION, CodeFaults, declared_error_codes, is_usable_description
from ...model.code.input_paths import parts_of_inputs
from ...model.code.refusals import SUSPECT, refusals
from ...model.code.syntax import SyntaxFault, is_rendered
from ...model.graph import never_goes_on
from ...model.parts import Block
from ...wording import advice, escaped, quote
from ..rule import rule

MOST_FINDINGS = 20
"""The most findings that one rule gives for one block's code."""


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


def how_to_read(faults: CodeFaults, key: str, expression: str = "") -> str:
    """Advise writing an expression that reads a parameter or output, and listing its key if the block does not."""
    listing = "" if key in faults.inputs.keys else f"add {quote(key)} to parameter_keys and "
    return f"{listing}write {quote(expression or key)}"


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
            for fault, line in list(dict(refusals(tree)).items())[:MOST_FINDINGS]:
                yield code_finding(workflow, block, line, fault)


@rule("always-raises", Severity.WARNING)
def always_raises(workflow: Analysis) -> Iterator[Finding]:
    """Every path through a code block ends in a `raise`.

    The block never completes. Code that ends with its `raise` in a conditional's branch is taken to fail the run on
    purpose, as is code in a loop that does nothing else.

    Example:
        - blocks: [{block_type: code, label: count, code: "n = 1\\nif n == 0: print(n)\\nraise Exception('None')"}]
        + blocks: [{block_type: code, label: count, code: "n = 1\\nif n == 0: raise Exception('None')"}]
    """
    for block, faults in workflow.code_faults.items():
        code = block.text("code")
        if ("raise" not in code and "assert" not in code) or "{%" in code or faults.variables.has_rendered_code:
            continue
        if (culprit := sure_failure(faults.tree)) and not _fails_on_purpose(workflow, block, faults, culprit):
            fault = "raises an error on every run, so the block never completes; raise only under an `if`"
            yield code_finding(workflow, block, culprit.lineno, f"{fault}, or in a block that a branch leads to")


def _fails_on_purpose(workflow: Analysis, block: Block, faults: CodeFaults, culprit: ast.AST) -> bool:
    body = faults.tree.body
    has_dead_code = any(exits(body)) or sure_failure(ast.Module(body[:-1], [])) is not None
    if has_dead_code or any(getattr(node, "id", "") == "NotImplementedError" for node in ast.walk(culprit)):
        return False
    only_raises = all(name.id != "page" for name in faults.variables.free)
    return bool(block.loops and only_raises) or any(_is_in_a_branch(workflow, one) for one in (block, *block.loops))


def _is_in_a_branch(workflow: Analysis, block: Block) -> bool:
    """Return whether a run, or a pass of its loop, can come to its end without this block."""
    graph = workflow.graphs[block.scope]
    if not graph.has_conditional or block is graph.finally_block:
        return False
    return any(
        never_goes_on(other) or len(graph.successors(other)) < len(other.branches or [other])
        for other in graph.reach(graph.entries, stop=block)
    )


@rule("undeclared-error-code", Severity.WARNING)
def undeclared_error_code(workflow: Analysis) -> Iterator[Finding]:
    """A code block raises an `ErrorCode` that is in neither its own `error_code_mapping` nor the workflow's.

    The block fails, but Skyvern drops both the code and the reason. It does the same if the workflow's description of
    the code has several lines.

    Example:
          blocks:
            - block_type: code
              label: count
              code: "if not page.url: raise ErrorCode('NO_PAGE', 'No page is open')"
        +     error_code_mapping: {NO_PAGE: No page is open}
    """
    for block, faults in workflow.code_faults.items():
        if "ErrorCode" not in block.text("code"):
            continue
        declared = declared_error_codes(workflow, block)
        statements = (node for node in faults.variables.nodes if isinstance(node, ast.Raise))
        raises = sorted((node.lineno, code) for node in statements if (code := raised_error_code(node)))
        for line, code in [] if any("{" in one for one in declared) else raises[:MOST_FINDINGS]:
            if code not in declared:
                suggestion = workflow.nearest(code, declared)
                fault = f"raises the error code {quote(code)}, which Skyvern drops, since no error_code_mapping has it"
                yield code_finding(workflow, block, line, fault + (advice(suggestion) or "; add it to one"), suggestion)
            elif _has_unusable_description(block, code, declared[code]):
                fault = f"raises the error code {quote(code)}, which Skyvern drops, since it has {UNUSABLE_DESCRIPTION}"
                yield code_finding(workflow, block, line, f"{fault}; rewrite it in the workflow's error_code_mapping")


def _has_unusable_description(block: Block, code: str, text: object) -> bool:
    """Skyvern refuses a block's own description of this kind, which another rule reports, but not the workflow's."""
    own = block.data.get("error_code_mapping")
    if not isinstance(text, str) or "{" in text or (isinstance(own, dict) and code in own):
        return False
    return not is_usable_description(text.removesuffix("\n"))  # Jinja drops the last line end.


_OF_JSON_VALUES = frozenset(name for kind in (dict, list, str, int, float) for name in dir(kind))


@rule("field-as-attribute", Severity.WARNING)
def field_as_attribute(workflow: Analysis) -> Iterator[Finding]:
    """A code block takes a field of a result or parameter with a dot, as a template would.

    In Python the value is a plain mapping, so the code raises an error.

    Example:
          parameters: [{parameter_type: workflow, key: cart, workflow_parameter_type: json}]
        - blocks: [{block_type: code, label: add, parameter_keys: [cart], code: return cart.total}]
        + blocks: [{block_type: code, label: add, parameter_keys: [cart], code: "return cart['total']"}]
    """
    for block, faults in workflow.code_faults.items():
        keys = {key for key in faults.inputs.keys if _is_data(workflow, key) and faults.inputs.has(key)}
        data = parts_of_inputs(faults.variables, keys) if keys else {}
        found = [
            node
            for node in (faults.variables.nodes if data else ())
            if isinstance(node, ast.Attribute) and node.value in data
            if node.attr not in _OF_JSON_VALUES and not is_rendered(node.attr)
        ]
        for node in sorted(found, key=lambda node: node.lineno)[:MOST_FINDINGS]:
            value = ast.unparse(node.value)
            meant = f"len({value})" if node.attr == "length" else f"{value}[{node.attr!r}]"
            fault = f"reads {quote(f'{value}.{node.attr}')}, but that is plain data, with no attributes"
            yield code_finding(workflow, block, node.lineno, f"{fault}; write {quote(meant)}", meant)


def _is_data(workflow: Analysis, key: str) -> bool:
    if parameter := workflow.by_key.get(key):
        return parameter.type == "workflow" and parameter.text("workflow_parameter_type") != "credential_id"
    producer = workflow.output_of(key)
    return producer is not None and producer.body is None  # A loop's result holds objects of Skyvern's.
