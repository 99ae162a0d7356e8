import ast
import builtins
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.python_code import free_names, words
from ...model.references import listed_keys
from ...wording import quote
from ..rule import rule

_ALWAYS_THERE = frozenset([*dir(builtins), "page", "sleep", "asyncio", "json", "re", "datetime", "html"])


@rule("unlisted-parameter", Severity.WARNING)
def unlisted_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A code block uses a parameter or result that is not in its parameter_keys."""
    for block, tree in workflow.code.items():
        unlisted = words(block.text("code")).difference(listed_keys(block), _ALWAYS_THERE)
        suspects = {word for word in unlisted if word in workflow.by_key or workflow.output_of(word)}
        if suspects and isinstance(tree, ast.Module):
            for name in sorted(suspects & free_names(tree)):
                message = f"the code of {block} uses {quote(name)}, which it cannot see; add it to parameter_keys"
                yield Finding(block, ("code",), message, needle=name)
