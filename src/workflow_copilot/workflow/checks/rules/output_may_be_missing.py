from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA, LOOP_VARIABLES
from ...model.analysis import Analysis, Finding, Timing
from ...wording import quote
from ..missing_results import Effect, effect_of_missing, guard_for, is_behind_a_test, shared_loop
from ..rule import rule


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
        effect = effect_of_missing(workflow.to_study(use), use.name) if use.in_template else Effect.EMPTY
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
