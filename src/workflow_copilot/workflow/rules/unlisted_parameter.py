import ast
import builtins
import re
from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..python_code import bound_names
from ..references import listed_keys
from ..wording import quote

_ALWAYS_THERE = frozenset([*dir(builtins), "page", "sleep", "asyncio", "json", "re", "datetime", "html"])
_NAME = re.compile(r"(?<![\w.'\"])\w+")


@rule("unlisted-parameter", Severity.WARNING)
def unlisted_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a parameter or result that is not in its parameter_keys."""
    for block, tree in workflow.code.items():
        words = set(_NAME.findall(block.text("code"))).difference(listed_keys(block), _ALWAYS_THERE)
        suspects = {word for word in words if word in workflow.by_key or workflow.output_of(word)}
        if suspects and isinstance(tree, ast.Module):
            used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            for name in sorted((suspects & used) - bound_names(tree)):
                message = f"the code of {block} uses {quote(name)}, which it cannot see; add it to parameter_keys"
                yield Finding(block, ("code",), message, needle=name)
