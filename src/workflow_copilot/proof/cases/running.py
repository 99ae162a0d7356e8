"""Runs a workflow's cases in a worker process, under caps on time and memory."""

import math
from collections.abc import Callable
from dataclasses import replace

from workflow_copilot.proof.cases.results import CaseResult, Mistake, SuiteResult
from workflow_copilot.proof.cases.suite import Suite, run_some, survey
from workflow_copilot.workers.pool import MEMORY_BYTES, CapExceeded, WorkerDied, Workers

CASE_SECONDS = 10
BATCH_SECONDS = 3
"""For several cases at once. A template reaches its own limit within this, and little is lost if one is stuck."""
CASE_MEMORY_BYTES = 512 << 20
READING_SECONDS = 60
AT_ONCE = 100


async def run_cases(
    workers: Workers, suite: Suite, *, is_chosen: Callable[[str], bool] | None = None, seconds: float = math.inf
) -> SuiteResult:
    """`is_chosen` picks cases by name. After `seconds` of work, the rest stay undecided."""
    try:
        result = await workers.run_capped(survey, suite, seconds=READING_SECONDS, memory_bytes=MEMORY_BYTES)
    except (CapExceeded, WorkerDied) as error:
        return SuiteResult(cases_error=Mistake(1, 1, f"reading was stopped: {error}"))
    chosen = {index: case for index, case in enumerate(result.cases) if not is_chosen or is_chosen(case.name)}
    if not result.workflow_errors:
        await _run(workers, suite, chosen, seconds)
    return replace(result, cases=list(chosen.values()))


async def _run(workers: Workers, suite: Suite, results: dict[int, CaseResult], seconds: float) -> None:
    """Fill in `results`, which is by each case's index."""
    waiting, at_once = list(results), AT_ONCE
    while waiting and seconds > 0:
        batch = waiting[:at_once]
        cap = math.ceil(min(seconds, CASE_SECONDS if len(batch) == 1 else BATCH_SECONDS))
        try:
            done = await workers.run_capped(run_some, suite, batch, seconds=cap, memory_bytes=CASE_MEMORY_BYTES)
        except (CapExceeded, WorkerDied) as error:
            if len(batch) > 1:
                at_once = 1  # To learn which of them it was, so that it takes no other with it.
                continue
            message = f"The simulation was stopped: {error}."
            done = [replace(results[batch[0]], message=message, seconds=cap, stopped=True)]
        results.update(zip(batch, done, strict=False))
        seconds -= sum(case.seconds for case in done)  # Waiting for a worker does not count.
        del waiting[: len(done)]
    for index in waiting:
        message = "It was not run: the time for all cases was used up."
        results[index] = replace(results[index], message=message, stopped=True)
