from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Timing, Use
from ...model.parts import Block
from ...wording import quote
from ..missing_results import Effect, effect_of_missing, guard_for, is_behind_a_test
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
    return use.in_template and effect_of_missing(workflow.to_study(use), use.name, first_pass=has_not_run) >= least
