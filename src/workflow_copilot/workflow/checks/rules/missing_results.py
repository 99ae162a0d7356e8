"""The rules on missing results."""

from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Timing, Use
from ...model.parts import Block
from ...wording import quote
from ..missing_results import Effect, effect_of_missing, guard_for, is_behind_a_test, shared_loop
from ..rule import rule


@rule("output-not-ready", Severity.WARNING)
def output_not_ready(workflow: Analysis) -> Iterator[Finding]:
    """A block uses the result of a block that has not run yet."""
    judged = set()
    for use, maker, timing in workflow.result_uses:
        user = use.part.block
        if timing not in (Timing.NEVER, Timing.EARLIER_PASS) or (use.part, use.steps, use.name) in judged or not user:
            continue
        if use.name in LOOP_VARIABLES or (use.attributes and use.attributes[0] in LOOP_VARIABLES):
            continue  # loop-variable judges these.
        judged.add((use.part, use.steps, use.name))
        if timing is Timing.NEVER and maker in user.loops:
            yield use.finding(f'but {maker} has not finished by then; inside it, the item is "current_value"')
        elif timing is Timing.NEVER:
            yield use.finding(f"but {maker} has not run by then; use it only in a block that comes after that one")
        elif _is_missed_at_first(workflow, use, user) and not is_behind_a_test(workflow, maker, user, "current_index"):
            is_loop_condition = use.part.shape is CRITERIA and user.type == "while_loop"
            cure = 'begin with "current_index == 0 or"' if is_loop_condition else f"write {quote(guard_for(use))}"
            yield use.finding(f"but on the loop's first pass {maker} has not run by then; {cure}")


def _is_missed_at_first(workflow: Analysis, use: Use, user: Block) -> bool:
    """Carrying a result from one pass to the next is what loops are for, if the first pass is allowed for."""

    def has_not_run(name: str) -> bool:
        maker = None if name in workflow.by_key else workflow.output_of(name) or workflow.by_label.get(name)
        return maker is not None and workflow.timing(maker, user) in (Timing.NEVER, Timing.EARLIER_PASS)

    least = Effect.FAILS if use.part.shape is CRITERIA else Effect.EMPTY
    return (
        use.in_template
        and effect_of_missing(workflow.template_to_parse(use), use.name, first_pass=has_not_run) >= least
    )


@rule("output-may-be-missing", Severity.WARNING)
def output_may_be_missing(workflow: Analysis) -> Iterator[Finding]:
    """A block uses a result that exists on only some of the paths to it."""
    judged = set()
    for use, maker, timing in workflow.result_uses:
        user = use.part.block
        if timing not in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY, Timing.UNLESS_FAILED) or user is None:
            continue
        if (use.part, use.steps, use.name) in judged or use.steps[0] == "parameter_keys":
            continue
        judged.add((use.part, use.steps, use.name))
        effect = effect_of_missing(workflow.template_to_parse(use), use.name) if use.in_template else Effect.EMPTY
        is_harmless_if_empty = timing is not Timing.ON_SOME_PATHS or use.part.shape is CRITERIA
        if effect < (Effect.FAILS if is_harmless_if_empty else Effect.EMPTY) or is_behind_a_test(workflow, maker, user):
            continue
        if use.attributes and use.attributes[0] in LOOP_VARIABLES:
            continue  # loop-variable judges these.
        if timing is Timing.UNLESS_FAILED:
            fault = f"the finally block also runs after a failure, when {maker} may not have run"
        elif timing is Timing.UNLESS_EMPTY:
            fault = f"{maker} does not run when its loop's list is empty"
        else:
            fault = f"{maker} runs on only some of the paths that lead here"
        if shared_loop(maker, user):
            cure = ", and then it is missing or left over from an earlier pass; use it only where that block has run"
        else:
            cure = f"; write {quote(guard_for(use))}" if use.in_template else "; use it only where that block has run"
        yield use.finding(f"but {fault}{cure}")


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
    if effect_of_missing(workflow.template_to_parse(use), use.name) is not Effect.ALLOWED_FOR:
        return ""
    fault = f"but in a pass of {loop} that skips {maker}, its result is left over from an earlier pass"
    return f"{fault}; use it only where that block has run, or test the condition that leads to it"


def _started_again(workflow: Analysis, use: Use, maker: Block, user: Block, timing: Timing) -> str:
    """A while_loop that polls or pages for each item of an outer loop begins with the last item's result."""
    loop = user if user in maker.loops else shared_loop(maker, user)
    if timing is not Timing.EARLIER_PASS or not loop or loop.type != "while_loop" or not loop.scope.loop:
        return ""
    if (
        effect_of_missing(workflow.template_to_parse(use), use.name, first_pass=lambda _: False)
        is not Effect.ALLOWED_FOR
    ):
        return ""
    fault = f"but when {loop} starts again, the result of {maker} is left over from the last pass of {loop.scope.loop}"
    return f'{fault}; tell the first pass by "current_index == 0"'


def _may_be_skipped(workflow: Analysis, maker: Block, user: Block, timing: Timing) -> bool:
    """Not if `maker` comes later in the pass: then the earlier pass's result is what is wanted."""
    if timing is Timing.EARLIER_PASS:
        is_apart = maker not in (user, *user.loops) and user not in maker.loops
        return is_apart and workflow.timing(user, maker) is Timing.EARLIER_PASS
    return timing in (Timing.ON_SOME_PATHS, Timing.UNLESS_EMPTY)
