"""These rules find faults in the graph that blocks and their links form."""

from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import LOOP_TYPES
from ...model.analysis import Analysis, Finding
from ...model.parts import NEXT, Block, Part
from ...wording import advice, either, quote
from ..rule import rule


@rule("version-too-low", Severity.ERROR)
def version_too_low(workflow: Analysis) -> Iterator[Finding]:
    """The version is below 2, but a top-level block has a link or is a conditional.

    Version 1 has neither, so Skyvern refuses the workflow.

    Example:
        - version: 1
        + version: 2
          blocks: [{block_type: conditional, label: pick, branch_conditions: [{is_default: true}]}]
    """
    version = workflow.declared_version
    if version is not None and version < 2 and (block := workflow.version_2_block):
        reason = "a block has a next_block_label" if block.branches is None else "a block is a conditional"
        message = f"version is {version}, which has no links or conditionals; {reason}, so use version 2"
        yield Finding(workflow.definition, ("version",), message, "2")


@rule("no-blocks", Severity.ERROR)
def no_blocks(workflow: Analysis) -> Iterator[Finding]:
    """The workflow has no block, or none besides its finally block.

    Skyvern refuses to run it.

    Example:
        - blocks: []
        + blocks: [{block_type: task, label: buy}]
    """
    if workflow.definition.data.get("blocks") == []:
        yield Finding(workflow.definition, ("blocks",), "the workflow has no blocks, so Skyvern refuses to run it")
    elif len(workflow.top.blocks) == 1 and workflow.graphs[workflow.top].finally_block:
        message = "the workflow has no blocks besides its finally block, so Skyvern refuses to run it"
        yield Finding(workflow.definition, ("finally_block_label",), message)


@rule("empty-loop", Severity.WARNING)
def empty_loop(workflow: Analysis) -> Iterator[Finding]:
    """A loop has no blocks.

    Its blocks were probably written beside it, where they run only once.

    Example:
          blocks:
            - block_type: for_loop
              label: each
              loop_variable_reference: every product
        -     loop_blocks: []
        +     loop_blocks: [{block_type: task, label: buy}]
    """
    for block in workflow.of_type(*sorted(LOOP_TYPES)):
        if block.data.get("loop_blocks") == []:
            yield Finding(
                block, ("loop_blocks",), f"{block} is a loop with no blocks in it; add one, or remove the loop"
            )


@rule("invalid-finally", Severity.ERROR)
def invalid_finally(workflow: Analysis) -> Iterator[Finding]:
    """`finally_block_label` names no top-level block, or that block has a link.

    The finally block runs last, after the whole top-level list, so Skyvern refuses both.

    Example:
        - finally_block_label: tdy
        + finally_block_label: tidy
          blocks: [{block_type: task, label: buy}, {block_type: task, label: tidy}]
    """
    label, graph = workflow.finally_label, workflow.graphs[workflow.top]
    if label and graph.finally_block is None:
        nested = label in workflow.by_label
        suggestion = "" if nested else workflow.nearest(label, graph.by_label)
        fault = (
            "is inside a loop; it must be a top-level block"
            if nested
            else f"is not a block{advice(suggestion, graph.by_label)}"
        )
        message = f"finally_block_label is {quote(label)}, which {fault}"
        yield Finding(workflow.definition, ("finally_block_label",), message, suggestion)
    elif (block := graph.finally_block) and block.data.get(NEXT) is not None:
        yield Finding(block, (NEXT,), f"{block} is the finally block, so nothing can follow it; remove its {NEXT}")


@rule("unknown-target", Severity.ERROR)
def unknown_target(workflow: Analysis) -> Iterator[Finding]:
    """A link names a label that no block has.

    The run would have nowhere to go.

    Example:
          blocks:
        -   - {block_type: login, label: login, next_block_label: fech}
        +   - {block_type: login, label: login, next_block_label: fetch}
            - {block_type: task, label: fetch}
    """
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


@rule("cross-loop-link", Severity.ERROR)
def cross_loop_link(workflow: Analysis) -> Iterator[Finding]:
    """A link leaves a loop's body, or enters one.

    Skyvern looks for a link's target only in the same list of blocks.

    Example:
          blocks:
        -   - {block_type: login, label: login, next_block_label: buy}
        +   - {block_type: login, label: login, next_block_label: each}
            - block_type: for_loop
              label: each
              loop_variable_reference: every product
              loop_blocks: [{block_type: task, label: buy}]
    """
    for graph in workflow.graphs.values():
        for _, link, label in graph.dangling:
            if target := workflow.by_label.get(label):
                loop = graph.scope.loop
                if loop and loop not in target.loops:
                    fault = (
                        f"outside its loop {quote(loop.label)}, and a link may not leave a loop; "
                        "remove the link to go on to the next pass, or move the block into the loop"
                    )
                else:
                    fault = "inside a loop, and a link may not enter one; link to the loop, or move the block out of it"
                yield Finding(link, (NEXT,), f"{link} continues to {quote(label)}, which is {fault}")


@rule("cycle", Severity.ERROR)
def cycle(workflow: Analysis) -> Iterator[Finding]:
    """Links lead in a circle.

    Skyvern refuses a cycle. Only a loop can repeat blocks.

    Example:
          blocks:
            - {block_type: task, label: find, next_block_label: buy}
        -   - {block_type: task, label: buy, next_block_label: find}
        +   - {block_type: task, label: buy}
    """
    for graph in workflow.well_formed_graphs:
        for edge, is_retry in graph.cycles():
            way = "leads back" if edge.link in graph.written else "has no link of its own, and so goes on"
            hint = (
                "to repeat these blocks, put them in a while_loop" if is_retry else "to repeat blocks, use a while_loop"
            )
            message = (
                f"{edge.link} {way} to {quote(edge.target.label)}, which makes a cycle; {hint}, or else change the link"
            )
            yield Finding(edge.link, (NEXT,), message)


@rule("unreachable-block", Severity.ERROR)
def unreachable_block(workflow: Analysis) -> Iterator[Finding]:
    """No link leads to a block, so its list of blocks has more than one starting point.

    Skyvern needs exactly one.

    Example:
          blocks:
            - {block_type: task, label: find, next_block_label: buy}
        -   - {block_type: task, label: buy}
        +   - {block_type: task, label: buy, next_block_label: pay}
            - {block_type: task, label: pay}
    """
    for graph in workflow.well_formed_graphs:
        dangling_finally = graph.scope.loop is None and workflow.finally_label and not graph.finally_block
        # Each dangling link has an error of its own, and may explain one block that nothing leads to.
        explained = len(graph.dangling) + bool(dangling_finally)
        entries, first = graph.entries, graph.blocks[0]
        if graph.incoming[first] and first not in graph.reach(entries):
            entries = [first, *entries]  # It starts a cycle, which has its own error.
        if len(entries) <= 1 + explained:
            continue
        # Suggest linking from a block or branch that has no link yet.
        ends = [link for block in graph.blocks for link in block.branches or [block] if link not in graph.written][:6]
        for block in entries[1 + explained :]:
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


@rule("block-order", Severity.ERROR)
def block_order(workflow: Analysis) -> Iterator[Finding]:
    """The last block to run is not listed last.

    Skyvern saves this, but a run goes on from that block to the next one listed, and fails as a cycle.

    Example:
        - blocks: [{block_type: task, label: buy}, {block_type: task, label: find, next_block_label: buy}]
        + blocks: [{block_type: task, label: find, next_block_label: buy}, {block_type: task, label: buy}]
    """
    for graph in workflow.well_formed_graphs:
        if end := graph.misplaced_end:
            message = f"{end} runs last but is not listed last, so the run fails as a cycle; list blocks in run order"
            yield Finding(end, ("label",), message)
