from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import NEXT
from ...wording import advice, either, quote
from ..rule import rule


@rule("unknown-target", Severity.ERROR)
def unknown_target(workflow: Analysis) -> Iterator[Finding]:
    """A link names a label that no block has."""
    for graph in workflow.graphs.values():
        for block, link, label in graph.dangling:
            if label not in workflow.by_label:
                suggestion = workflow.nearest(label, (other for other in graph.by_label if other != block.label))
                unreached = [other.label for other in graph.entries[1:13] if not graph.leads_to(other, block)]
                choices = f"link to {either(unreached)}, " if unreached else ""
                hint = advice(suggestion) or f"; {choices}add that block, or remove the link"
                yield Finding(
                    link, (NEXT,), f"{link} continues to {quote(label)}, which is not a block{hint}", suggestion
                )
