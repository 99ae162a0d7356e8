from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("no-blocks", Severity.ERROR)
def no_blocks(workflow: Analysis) -> Iterator[Finding]:
    """There is no block to run."""
    if workflow.definition.data.get("blocks") == []:
        yield Finding(workflow.definition, ("blocks",), "the workflow has no blocks, so Skyvern refuses to run it")
    elif len(workflow.top.blocks) == 1 and workflow.graphs[workflow.top].finally_block:
        message = "the workflow has no blocks besides its finally block, so Skyvern refuses to run it"
        yield Finding(workflow.definition, ("finally_block_label",), message)
