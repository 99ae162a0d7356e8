from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("block-order", Severity.ERROR)
def block_order(workflow: Analysis) -> Iterator[Finding]:
    """The last block to run is not listed last. Skyvern saves this, and the run then fails as a cycle."""
    for graph in workflow.judged_graphs:
        if end := graph.misplaced_end:
            message = f"{end} runs last but is not listed last, so the run fails as a cycle; list them in run order"
            yield Finding(end, ("label",), message)
