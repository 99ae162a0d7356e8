from collections.abc import Iterator

from ..analysis import Analysis, Finding, Timing, rule
from ..diagnostics import Severity


@rule("output-may-be-missing", Severity.WARNING)
def output_may_be_missing(workflow: Analysis) -> Iterator[Finding]:
    """A block uses a result that exists on only some of the paths to it."""
    reported = set()
    for use, maker, timing in workflow.result_uses:
        if use.guarded or (use.part, use.steps, use.name) in reported:
            continue
        if timing is Timing.ON_SOME_PATHS and (use.in_template or use.steps[0] != "parameter_keys"):
            fault = f"but {maker} runs on only some of the paths that lead here"
        elif timing is Timing.UNLESS_FAILED and use.attributes:
            fault = f"but the finally block also runs after a failure, when {maker} may not have run"
        else:
            continue
        reported.add((use.part, use.steps, use.name))
        yield use.finding(f"{fault}; give it a default, or test that it is defined")
