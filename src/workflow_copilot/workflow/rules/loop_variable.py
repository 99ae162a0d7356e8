from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..schema import CRITERIA, LOOP_VARIABLES
from ..wording import quote


@rule("loop-variable", Severity.WARNING)
def loop_variable(workflow: Analysis) -> Iterator[Finding]:
    """current_value, current_item or current_index is used where no loop provides it."""
    for use in workflow.template_uses:
        name, block = use.name, use.part.block
        if use.attributes and use.attributes[0] in LOOP_VARIABLES and name in workflow.by_label and block:
            name = str(use.attributes[0])
            # A block finds the loop's variables under its own label as well, but under no other.
            if use.name != block.label:
                yield use.finding(f"which has no {name}; write just {quote(name)}, which is the innermost loop's", name)
                continue
        if name not in LOOP_VARIABLES or name in workflow.by_key or name in workflow.by_label or use.guarded:
            continue
        is_condition = use.part.shape is CRITERIA and block is not None and block.type == "while_loop"
        loop = block if is_condition else block.scope.loop if block else None
        if loop is None:
            yield use.finding("but is not inside a loop, so there is no such value")
        elif loop.type == "while_loop" and name != "current_index" and not (is_condition and loop.scope.loop):
            yield use.finding('but its innermost loop is a while_loop, which has only "current_index"')
