from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding, Timing, Use
from ...model.parts import Block
from ..missing_results import Effect, effect_of_missing, shared_loop
from ..rule import rule


@rule("stale-output", Severity.WARNING)
def stale_output(workflow: Analysis) -> Iterator[Finding]:
    """In a loop, a default or test is meant for a block that was skipped, but finds its result of an earlier pass."""
    reported = set()
    for use, maker, timing in workflow.result_uses:
        user = use.part.block
        if timing is Timing.BEFORE or user is None or (use.part, use.steps) in reported:
            continue
        if fault := _skipped(workflow, use, maker, user, timing) or _started_again(workflow, use, maker, user, timing):
            reported.add((use.part, use.steps))
            yield use.finding(fault)


def _skipped(workflow: Analysis, use: Use, maker: Block, user: Block, timing: Timing) -> str:
    loop = shared_loop(maker, user)
    if not loop or not _may_be_skipped(workflow, maker, user, timing):
        return ""
    if effect_of_missing(workflow.to_study(use), use.name) is not Effect.ALLOWED_FOR:
        return ""
    fault = f"but in a pass of {loop} that skips {maker}, its result is left over from an earlier pass"
    return f"{fault}; use it only where that block has run, or test the condition that leads to it"


def _started_again(workflow: Analysis, use: Use, maker: Block, user: Block, timing: Timing) -> str:
    """A while_loop that polls or pages for each item of an outer loop begins with the last item's result."""
    loop = user if user in maker.loops else shared_loop(maker, user)
    if timing is not Timing.EARLIER_PASS or not loop or loop.type != "while_loop" or not loop.scope.loop:
        return ""
    if effect_of_missing(workflow.to_study(use), use.name, first_pass=lambda _: False) is not Effect.ALLOWED_FOR:
        return ""
    fault = f"but when {loop} starts again, the result of {maker} is left over from the last pass of {loop.scope.loop}"
    return f'{fault}; tell the first pass by "current_index == 0"'


def _may_be_skipped(workflow: Analysis, maker: Block, user: Block, timing: Timing) -> bool:
    """Not if `maker` comes later in the pass: then the earlier pass's result is what is wanted."""
    if timing is Timing.EARLIER_PASS:
        is_apart = maker not in (user, *user.loops) and user not in maker.loops
        return is_apart and workflow.timing(user, maker) is Timing.EARLIER_PASS
    return timing in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY)
