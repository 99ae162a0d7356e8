from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import NEXT
from ...wording import advice, quote
from ..rule import rule


@rule("invalid-finally", Severity.ERROR)
def invalid_finally(workflow: Analysis) -> Iterator[Finding]:
    """finally_block_label names no top-level block, or that block has a link."""
    label, graph = workflow.finally_label, workflow.graphs[workflow.top]
    if label and graph.finally_block is None:
        nested = label in workflow.by_label
        suggestion = "" if nested else workflow.nearest(label, graph.by_label)
        fault = (
            "is inside a loop; it must be a top-level block"
            if nested
            else f"is not a block{advice(suggestion, graph.by_label)}"
        )
        yield Finding(
            workflow.definition,
            ("finally_block_label",),
            f"finally_block_label is {quote(label)}, which {fault}",
            suggestion,
        )
    elif (block := graph.finally_block) and block.data.get(NEXT) is not None:
        yield Finding(block, (NEXT,), f"{block} is the finally block, so nothing can follow it; remove its {NEXT}")
