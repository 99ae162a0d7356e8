from collections.abc import Iterator
from itertools import islice

from ...diagnostics import Severity
from ...format.schema import BROWSER_TYPES
from ...model import loops
from ...model.analysis import Analysis, Finding, Timing
from ...model.parts import Block
from ...model.paths import is_plain
from ...model.templates import is_one_expression
from ..rule import rule

_MOST_TRIED = 50


@rule("nothing-to-validate", Severity.WARNING)
def nothing_to_validate(workflow: Analysis) -> Iterator[Finding]:
    """No browser block runs before a validation block, so Skyvern terminates it."""
    validations = workflow.of_type("validation")
    tasks = list(islice(filter(_may_start_a_task, workflow.blocks), _MOST_TRIED + 1)) if validations else []
    for block in validations if len(tasks) <= _MOST_TRIED else ():
        if not any(
            task in block.loops or workflow.timing(task, block) not in (Timing.NEVER, Timing.EARLIER_PASS)
            for task in tasks
        ):
            message = f"{block} is a validation that no browser block precedes, so Skyvern terminates it"
            yield Finding(block, ("block_type",), f"{message}; open the page first, as with a goto_url block")


def _may_start_a_task(block: Block) -> bool:
    """A model that judges a condition, or looks for a loop's list, does so in a task."""
    if block.type == "for_loop":
        reference = block.text(loops.REFERENCE)
        return bool(reference) and "{" not in reference and not is_plain(reference)
    if block.type in ("conditional", "while_loop"):
        criteria = (part for part in block.children() if "expression" in part.data)
        return any(c.text("criteria_type") == "prompt" or not is_one_expression(c.text("expression")) for c in criteria)
    return not block.type or (block.type in BROWSER_TYPES and block.type != "validation")
