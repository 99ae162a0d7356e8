from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("empty-loop", Severity.WARNING)
def empty_loop(workflow: Analysis) -> Iterator[Finding]:
    """A loop has no blocks."""
    for block in workflow.of_type("for_loop", "while_loop"):
        if block.data.get("loop_blocks") == []:
            yield Finding(block, ("loop_blocks",), f"{block} is a loop with no blocks in it")
