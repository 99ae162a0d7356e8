import ast
import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.python_code import REFUSED_ATTRIBUTES, why_refused
from ..rule import rule
from .python_syntax import code_line

_SUSPECT = re.compile(rf"import|__|\.[\s\\]*(?:{REFUSED_ATTRIBUTES.pattern})\b")
_MOST_FINDINGS = 20


@rule("forbidden-code", Severity.ERROR)
def forbidden_code(workflow: Analysis) -> Iterator[Finding]:
    """A code block imports, or uses a name or attribute that Skyvern's sandbox refuses."""
    for block, tree in workflow.code.items():
        if isinstance(tree, ast.Module) and _SUSPECT.search(block.text("code")):
            faults = {fault: getattr(node, "lineno", 1) for node in ast.walk(tree) if (fault := why_refused(node))}
            for fault, line in list(faults.items())[:_MOST_FINDINGS]:
                yield Finding(
                    block, ("code",), f"the code of {block} {fault}", offsets=code_line(workflow, block, line)
                )
