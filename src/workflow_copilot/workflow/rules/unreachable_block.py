from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..wording import either, quote


@rule("unreachable-block", Severity.ERROR)
def unreachable_block(workflow: Analysis) -> Iterator[Finding]:
    """Nothing leads to a block, so its list has more than one entry."""
    for graph in workflow.judged_graphs:
        mislaid_finally = graph.scope.loop is None and workflow.finally_label and not graph.finally_block
        # Each link that goes astray may explain one block that nothing leads to.
        excused = len(graph.dangling) + bool(mislaid_finally)
        entries = graph.entries
        if graph.blocks[0] not in entries and graph.blocks[0] not in graph.order:
            entries = [graph.blocks[0], *entries] if graph.blocks[0] not in graph.reach(entries) else entries
        ends = [block.label for block in graph.blocks if not graph.edges[block] or block.branches]
        for block in entries[1 + excused :]:
            before = graph.blocks[graph.position[block] - 1].label
            choices = dict.fromkeys(label for label in [before, *ends[:4]] if label != block.label)
            entry = f"{quote(entries[0].label)} is already an entry block, so link to it from {either(choices)}"
            yield Finding(block, ("label",), f"nothing leads to {block}; {entry}, or remove it")
