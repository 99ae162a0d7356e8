from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Part
from ...wording import quote
from ..rule import rule


@rule("unreachable-block", Severity.ERROR)
def unreachable_block(workflow: Analysis) -> Iterator[Finding]:
    """Nothing leads to a block, so its list has more than one entry."""
    for graph in workflow.judged_graphs:
        mislaid_finally = graph.scope.loop is None and workflow.finally_label and not graph.finally_block
        # Each link that goes astray may explain one block that nothing leads to.
        excused = len(graph.dangling) + bool(mislaid_finally)
        entries, first = graph.entries, graph.blocks[0]
        if graph.incoming[first] and first not in graph.reach(entries):
            entries = [first, *entries]  # It starts a cycle, which has its own error.
        if len(entries) <= 1 + excused:
            continue
        # The open ends of the run are where the block is likeliest to belong.
        ends = [link for block in graph.blocks for link in block.branches or [block] if link not in graph.written][:6]
        for block in entries[1 + excused :]:
            places = dict.fromkeys([graph.blocks[graph.position[block] - 1], *ends])
            choices = [
                _name(link)
                for link in places
                if link.block and not graph.leads_to(block, link.block) and not getattr(link, "branches", None)
            ]
            hint = f"link to it from {' or from '.join(choices[:4] or ['another block'])}, or remove it"
            message = f"nothing leads to {block}; the run already starts at {quote(entries[0].label)}, so {hint}"
            yield Finding(block, ("label",), message)


def _name(link: Part) -> str:
    return quote(link.label) if isinstance(link, Block) else str(link)
