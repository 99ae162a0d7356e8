from collections.abc import Iterator

from ..analysis import Analysis, Finding, Timing, rule
from ..diagnostics import Severity
from ..model import Block
from ..schema import LOOP_VARIABLES


@rule("output-not-ready", Severity.WARNING)
def output_not_ready(workflow: Analysis) -> Iterator[Finding]:
    """A block uses the result of a block that has not run yet."""
    reported = set()
    for use, maker, timing in workflow.result_uses:
        if timing not in (Timing.NEVER, Timing.EARLIER_PASS) or (use.part, use.steps, use.name) in reported:
            continue
        if use.name in LOOP_VARIABLES or (use.attributes and use.attributes[0] in LOOP_VARIABLES):
            continue  # loop-variable judges these.
        if timing is Timing.NEVER:
            fault = f"but {maker} has not {'finished' if maker in _enclosing(use.part.block) else 'run'} by then"
        elif use.guarded or not use.in_template or (use.steps == ("expression",) and not use.attributes):
            continue  # Carrying a result from one pass to the next is what loops are for.
        else:
            fault = f"but on the loop's first pass {maker} has not run by then; give it a default, or test for it"
        reported.add((use.part, use.steps, use.name))
        yield use.finding(fault)


def _enclosing(block: Block | None) -> list[Block]:
    return [block, *block.loops] if block else []
