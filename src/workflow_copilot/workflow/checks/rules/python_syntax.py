from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import span_of
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ...model.python_code import Fault
from ...wording import escaped
from ..rule import rule


@rule("python-syntax", Severity.ERROR)
def python_syntax(workflow: Analysis) -> Iterator[Finding]:
    """The code of a code block is not valid Python."""
    for block, parsed in workflow.code.items():
        if isinstance(parsed, Fault):
            message = f"the code of {block} is not valid Python: {escaped(parsed.message)}; see its line {parsed.line}"
            yield Finding(block, ("code",), message, offsets=code_line(workflow, block, parsed.line))


def code_line(workflow: Analysis, block: Block, line: int) -> tuple[int, int] | None:
    """Where a line of the code is, if the code is written as a `|` block."""
    span = span_of(block.data, "code")
    lines = workflow.source.text[span.start : span.end].split("\n") if span and span.style == "|" else []
    if span is None or line >= len(lines):
        return None
    start = span.start + sum(map(len, lines[:line])) + line
    return start + len(lines[line]) - len(lines[line].lstrip()), start + len(lines[line].rstrip("\r"))
