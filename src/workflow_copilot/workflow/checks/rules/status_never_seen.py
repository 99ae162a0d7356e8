from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import CRITERIA
from ...model.analysis import Analysis, Finding, Timing
from ...model.names import survives_failure
from ...model.parts import Block
from ...model.paths import Comparison, comparisons
from ..missing_results import COMPARISONS
from ..rule import rule


@rule("status-never-seen", Severity.WARNING)
def status_never_seen(workflow: Analysis) -> Iterator[Finding]:
    """A condition tests for an HTTP error status, but such a status fails the request's block first."""
    reported = set()
    for use, maker, timing in workflow.result_uses:
        user = use.part.block
        if (
            use.part.shape is not CRITERIA
            or maker.type != "http_request"
            or use.attributes not in ((), ("status_code",))
        ):
            continue
        if user is None or (user, maker) in reported or _is_reached_after_failure(workflow, maker, user, timing):
            continue
        tests = (test for test in comparisons(workflow.to_study(use)) if test.path[:2] == (use.name, ("status_code",)))
        if any(_asks_for_error(test, user) for test in tests):
            reported.add((user, maker))
            fault = f"to test for an error status, but any outside 200 to 299 fails {maker} before that is reached"
            yield use.finding(f'{fault}; set "continue_on_failure: true" on {maker}')


def _is_reached_after_failure(workflow: Analysis, maker: Block, user: Block, timing: Timing) -> bool:
    if maker.flag("continue_on_failure") or workflow.shapes.runs_finally(user):
        return True
    is_same_pass = maker.scope.loop in user.loops and timing is not Timing.EARLIER_PASS
    return survives_failure(maker) and not is_same_pass


def _asks_for_error(test: Comparison, user: Block) -> bool:
    if (test.sign, test.constant) == ("ne", 200):
        return user.type == "conditional"  # A loop may well be waiting for 202 to become 200.
    try:
        answers = [COMPARISONS[test.sign](status, test.constant) for status in range(200, 600)]
    except TypeError:
        return False
    return len(set(answers[:100])) == 1 and len(set(answers)) == 2
