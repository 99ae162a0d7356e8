"""Walks a workflow block by block as Skyvern would.

Branches, loops, requests and code have modules of their own. `acting` executes every other block.
"""

from collections.abc import Mapping
from typing import Any

from ..format.schema import ERROR_CODE, Style
from ..format.values import as_integer
from ..model.analysis import Analysis
from ..model.last_page import is_keeper
from ..model.parts import Block
from .acting import act
from .branches import block_after, can_go_on, choose_branch
from .code.block import run_code_block
from .loops import run_for_loop, run_while_loop
from .requests import send_request
from .run import Action, SimulatedRun, unknown_error_message
from .steps import LimitReached, Outcome, Simulation, Step
from .unknown import Unknown, partly_known_text
from .variables import Variables
from .world import Status, World

MAX_SECONDS = 30


def simulate(
    workflow: Analysis,
    world: World,
    parameters: Mapping[str, Any],
    *,
    run_code: bool = True,
    optimistic: bool = False,
    retries: bool = True,
    seconds: float = MAX_SECONDS,
) -> Simulation:
    """Simulate a run of a workflow that has no errors. `parameters` must already be converted to their types.

    If `optimistic`, a template or code that works on unknown data is assumed not to fail, and a failure is the outcome
    even where the path to it was uncertain. Without `retries`, the retry_policy is ignored.
    """
    run = SimulatedRun(workflow, world, parameters, _run_block, run_code, optimistic, seconds)
    try:
        ending = _attempt(run)
        while retries and _is_retried(run, ending):
            run.attempt += 1
            run.variables = Variables(workflow, parameters)
            ending = _attempt(run)
    except LimitReached as limit:
        where = run.steps[-1]
        run.doubt(where, f"the simulation stopped at {limit}")
        message = f"The simulation stopped in {where}, at {limit}."
        return Simulation(Outcome.UNKNOWN, message, run.steps, None, run.certain_steps, limit)
    if ending is None and run.steps and workflow.definition.data.get("completion_contract"):
        run.may_fail(run.steps[-1], "the completion_contract goes by files that only a real run makes")
    return _conclude(run, ending, optimistic)


def _attempt(run: SimulatedRun) -> Step | None:
    """Run the workflow once. Returns the top-level step that ended it, if it did not complete."""
    graph = run.workflow.graphs[run.workflow.top]
    ending = None
    block = next(iter(graph.entries), None)
    while block and not ending:
        step = run.execute(block, ())
        ending = None if can_go_on(block, step) else step
        block = block_after(run, block, step)
    # The block that keeps the last page has no effect on a run, so a text is the same with it and without.
    if (
        graph.finally_block
        and not is_keeper(graph.finally_block)
        and not (ending and ending.status is Status.CANCELLED)
    ):
        step = run.execute(graph.finally_block, ())
        if step.status is Status.CANCELLED or (not ending and not can_go_on(graph.finally_block, step)):
            ending = step
    return ending


def _is_retried(run: SimulatedRun, ending: Step | None) -> bool:
    """Whether the retry_policy runs the workflow again. `ending` is the step that ended it, if it did not complete."""
    policy = run.workflow.definition.data.get("retry_policy")
    if not policy or run.first_doubt or run.attempt >= (as_integer(policy.get("max_retries")) or 1):
        return False
    status = ending.status if ending else Status.COMPLETED
    if status is Status.CANCELLED:  # A policy may name this status, but Skyvern never acts on that.
        return False
    rule = next((rule for rule in policy["retry_on"] if rule["status"] == status.value), None)
    if rule and rule.get("error_codes"):
        run.doubt(run.steps[-1], "the retry_policy may run the workflow again, depending on the run's error codes")
        return False
    return rule is not None


def _conclude(run: SimulatedRun, ending: Step | None, optimistic: bool) -> Simulation:
    cause = (ending.cause or ending) if ending else None
    if cause:
        outcome, message = Outcome(cause.status.value), f"It ends at {cause}: {cause.problem}."
    else:
        outcome, message = Outcome.COMPLETED, _completed_message(run)
        if first := run.first_assumption:
            message += f" That takes for granted, first at {first}, that {first.assumed}."
    doubt = run.first_doubt
    if doubt and not (optimistic and cause):
        later = f" If it gets that far, it ends at {cause}: {cause.problem}." if cause else ""
        outcome, message = Outcome.UNKNOWN, f"It cannot be told from {doubt} on: {doubt.unknown}.{later}"
    return Simulation(outcome, message, run.steps, cause, run.certain_steps if doubt else len(run.steps))


def _completed_message(run: SimulatedRun) -> str:
    failed = [step for step in run.steps if step.has_problem]
    if not failed:
        return "Every block on the path ran."
    first = failed[0].cause or failed[0]
    count = "a failure" if len(failed) == 1 else f"{len(failed):,} failures, the first"
    return f"It reaches the end, but passes over {count} at {first}: {first.problem}."


def _run_block(run: SimulatedRun, block: Block, step: Step) -> None:
    _ACTIONS.get(block.type, act)(run, block, step)


def _terminate(run: SimulatedRun, block: Block, step: Step) -> None:
    step.can_continue = False
    reason, code = (
        run.render_value(block, step, (name,), block.text(name).strip(), Style.TEXT, {})
        for name in ("reason", "error_code")
    )
    if isinstance(reason, str) and not reason.strip():
        reason = unknown_error_message(block)
    output: Any = {"reason": reason}
    if isinstance(code, Unknown):
        output = Unknown(f"Skyvern may drop the error_code of {block}, since {code.reason}")
    elif code.strip() and not ERROR_CODE.fullmatch(code.strip()):
        # Skyvern drops such a code, and says so at the end of the reason.
        more = unknown_error_message(block)
        reason = partly_known_text([reason, ""], [more]) if isinstance(reason, str) else more
        output = {"reason": reason, "error_code_dropped": True}
    step.fail("the block terminates the run", Status.TERMINATED)
    run.record(block, step, output)


_ACTIONS: dict[str, Action] = {
    "code": run_code_block,
    "conditional": choose_branch,
    "for_loop": run_for_loop,
    "http_request": send_request,
    "terminate": _terminate,
    "while_loop": run_while_loop,
}
