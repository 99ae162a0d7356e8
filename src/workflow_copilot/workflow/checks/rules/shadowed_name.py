from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import RESERVED_KEYS
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("shadowed-name", Severity.WARNING)
def shadowed_name(workflow: Analysis) -> Iterator[Finding]:
    """A label is also a parameter's key or one of Skyvern's own names, so the block's result takes its place."""
    for block in workflow.blocks:
        if block.label in workflow.by_key:
            fault = "overwrites the parameter of the same name once it has run"
        elif block.label in RESERVED_KEYS:
            fault = "has a name that Skyvern reserves, and its result can hide Skyvern's value"
        elif other := workflow.output_of(block.label):
            fault = f"has the name of the result of {other}"
        else:
            continue
        yield Finding(block, ("label",), f"{block} {fault}; rename the block")
