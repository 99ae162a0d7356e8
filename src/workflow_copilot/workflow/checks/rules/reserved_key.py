from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import RESERVED_KEYS
from ...model.analysis import Analysis, Finding
from ...wording import quote
from ..rule import rule


@rule("reserved-key", Severity.ERROR)
def reserved_key(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's key is one of Skyvern's own names, or that of a block's result."""
    for parameter in workflow.parameters:
        block = workflow.output_of(parameter.key)
        if parameter.type != "output" and (block or parameter.key in RESERVED_KEYS):
            owner = f"the result of {block}" if block else "Skyvern's own use"
            yield Finding(
                parameter, ("key",), f"the key {quote(parameter.key)} is reserved for {owner}; rename the parameter"
            )
