"""Finds fallbacks: the model-driven blocks that a workflow keeps, to run only if the code before them fails."""

from collections.abc import Mapping

from .analysis import Analysis
from .blocks import types_with
from .blocks.effects import is_page_code
from .blocks.row import Trait
from .parts import NEXT, Block

MODEL_DRIVEN_TYPES = types_with(Trait.USES_THE_PAGE) & types_with(Trait.ASKS_A_MODEL)


def fallbacks(workflow: Analysis) -> dict[Block, Block]:
    """Map each fallback to its code: page code whose failure the run survives, and whose result a conditional reads.

    A fallback is on some of that conditional's branches, and not on all.
    """
    found: dict[Block, Block] = {}
    for code in workflow.of_type("code"):
        if not (code.flag("continue_on_failure") and is_page_code(code)):
            continue
        for name in (code.label, f"{code.label}_output"):
            for conditional in workflow.conditionals_reading.get(name, ()):
                inner = (block for outer in _on_some_branches(workflow, conditional) for block in outer.walk())
                found |= {block: code for block in inner if block.type in MODEL_DRIVEN_TYPES}
    return {block: found[block] for block in workflow.blocks if block in found}


def earlier_blocks(old: Analysis, new: Analysis, old_labels: Mapping[str, str]) -> dict[Block, Block]:
    """Map each model-driven block of `new` to the one that it was: by its label or, if code took that, its fields.

    `old_labels` has the earlier label of each block that was renamed.
    """
    now_code = {block.label for block in new.of_type("code")}
    displaced = [block for block in old.of_type(*MODEL_DRIVEN_TYPES) if block.label in now_code]
    found = {}
    for block in new.of_type(*MODEL_DRIVEN_TYPES):
        alike = (one for one in displaced if _own_fields(one) == _own_fields(block))
        if before := old.by_label.get(old_labels.get(block.label, block.label)) or next(alike, None):
            found[block] = before
    return found


def _own_fields(block: Block) -> dict[str, object]:
    return {name: value for name, value in block.data.items() if name not in ("label", NEXT)}


def _on_some_branches(workflow: Analysis, conditional: Block) -> set[Block]:
    graph = workflow.graphs[conditional.scope]
    merge = None if conditional.scope.loop else graph.target.get(conditional)
    heads = (graph.target.get(branch) or merge for branch in conditional.branches or ())
    reached = [graph.reach([head] if head else []) for head in heads]
    return set.union(*reached) - set.intersection(*reached)
