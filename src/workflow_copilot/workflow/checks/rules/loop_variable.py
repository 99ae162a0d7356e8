from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Use
from ...model.parts import Block
from ...wording import quote
from ..rule import rule
from ..suggestions import OUTER_ITEM

_AFTER_THE_LOOP = "move the block into the loop, or read the passes from the loop's result"


@rule("loop-variable", Severity.WARNING)
def loop_variable(workflow: Analysis) -> Iterator[Finding]:
    """current_value, current_item or current_index is used where no loop provides it."""
    for use in workflow.template_uses:
        name, block = use.name, use.part.block
        if use.attributes and use.attributes[0] in LOOP_VARIABLES and block and name not in workflow.by_key:
            owner = workflow.by_label.get(name) or workflow.output_of(name)
            # A block finds the loop's variables under its own label as well, but under no other.
            if owner and name != block.label:
                yield from _under_a_label(workflow, use, block, owner)
                continue
            name = str(use.attributes[0]) if owner else name
        if name not in LOOP_VARIABLES or name in workflow.by_key or name in workflow.by_label or use.guarded:
            continue
        is_condition = use.part.shape is CRITERIA and block is not None and block.type == "while_loop"
        loop = block if is_condition else block.scope.loop if block else None
        if loop is None:
            cure = _AFTER_THE_LOOP if workflow.of_type("for_loop", "while_loop") else "put the block in a for_loop"
            yield use.finding(f"but is not inside a loop, so there is no such value; {cure}")
        elif loop.type == "while_loop" and name != "current_index":
            cure = OUTER_ITEM if loop.scope.loop else "to go over a list, use a for_loop"
            yield use.finding(f'but its innermost loop is a while_loop, which has only "current_index"; {cure}')


def _under_a_label(workflow: Analysis, use: Use, block: Block, owner: Block) -> Iterator[Finding]:
    variable = str(use.attributes[0])
    if owner.type == "code" and workflow.shapes.of_result(owner).at(variable):
        return  # The code may give a field of that name.
    if owner in block.loops[1:]:
        yield use.finding(f"which has no {variable}, and an inner loop hides an outer one's; {OUTER_ITEM}")
    elif block.scope.loop and (owner is block.scope.loop or not owner.body):
        yield use.finding(f"which has no {variable}; write just {quote(variable)}, the innermost loop's", variable)
    else:
        yield use.finding(f"which has no {variable} outside its loop; {_AFTER_THE_LOOP}")
