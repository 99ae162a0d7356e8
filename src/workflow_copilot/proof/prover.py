"""Replays a workflow's stored runs, a batch at a time and within a time limit, and runs its saved cases."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from workflow_copilot import telemetry
from workflow_copilot.proof.cases.saved import RebasedCases, WorkflowCases, redacted_cases
from workflow_copilot.proof.replay.judging import CALL_SECONDS, Batch, judge_batch, unjudged
from workflow_copilot.proof.report import make_report
from workflow_copilot.resources import Resources
from workflow_copilot.store import runs
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.replay_pb2 import ReplayReport, RunReplay
from workflow_copilot.workers.pool import CapExceeded, WorkerDied

ROUND_RUNS = 40
ROUND_BYTES = 8 << 20
"""So much is read at a time, and shared among the workers. Between rounds, other calls get their turn."""
FEWEST_IN_A_BATCH = 8
MEMORY_BYTES = 512 << 20
GRACE_SECONDS = 4
"""A batch stops by itself when the time is up. One that is stuck in a single operation is ended this much later."""


async def replay_runs(
    resources: Resources,
    organization: str,
    workflow_id: str,
    text: str,
    base_text: str | None = None,
    on_begin: Callable[[], None] = lambda: None,
    rebased: RebasedCases | None = None,
    incident_id: str = "",
    masked: bool = False,
) -> ReplayReport:
    """Raises ServiceError if there is no such workflow.

    `base_text` is what `text` was made from, if it is a draft. `on_begin` is called only if there are runs or cases.
    `fitted` are the cases to run, if not just the saved ones. With `incident_id`, other incidents' runs are left out.
    If `masked`, the runs and cases are tried without their secrets, so that no verdict depends on one.
    """
    settings, read = resources.settings, resources.database.read
    waiting, stored_count = await read(
        runs.choose_for_replay, organization, workflow_id, settings.replay_runs, incident_id
    )
    cases = WorkflowCases(resources, organization, workflow_id)
    rebased = rebased or await cases.rebase(base_text, text)
    if masked and rebased.change.yaml:
        rebased = await resources.workers.run(redacted_cases, rebased)
    if waiting or rebased.change.yaml:
        on_begin()
    cached = partial(resources.text, organization)
    draft, base = cached(text), None if base_text is None else cached(base_text)
    verdicts: list[RunReplay] = []
    seconds = settings.replay_seconds  # Waiting for a worker does not count, or a busy service would cover less.
    is_cut_short = False
    while waiting and not is_cut_short:
        found = await read(runs.read_for_replay, organization, waiting[:ROUND_RUNS], ROUND_BYTES)
        del waiting[: len(found)]
        recorded = [(run.body, None if run.text is None else cached(run.text)) for run in found if run]
        lanes = min(settings.workers, math.ceil(len(recorded) / FEWEST_IN_A_BATCH))
        batches = [
            Batch(draft, base, recorded[lane::lanes], seconds, settings.simulate_code, masked) for lane in range(lanes)
        ]
        before = len(verdicts)
        for judged, seconds_left in await asyncio.gather(*(_judge(resources, batch) for batch in batches)):
            verdicts += judged
            seconds = min(seconds, seconds_left)
        is_cut_short = len(verdicts) - before < len(recorded) or (seconds <= 0 and bool(waiting))
    return make_report(verdicts, stored_count, await cases.judge(text, rebased), stopped_early=is_cut_short)


async def _judge(resources: Resources, batch: Batch) -> tuple[list[RunReplay], float]:
    """The verdicts on as many of the runs as there is time for, and the seconds that are left."""
    verdicts: list[RunReplay] = []
    seconds, at_once = batch.seconds, len(batch.runs)
    while seconds > 0 and (runs := batch.runs[len(verdicts) :][:at_once]):
        cap = (seconds if len(runs) == 1 else min(seconds, CALL_SECONDS)) + GRACE_SECONDS
        job = replace(batch, runs=runs, seconds=seconds)
        try:
            judged, seconds = await resources.workers.run_capped(
                judge_batch, job, seconds=cap, memory_bytes=MEMORY_BYTES
            )
        except (CapExceeded, WorkerDied) as error:
            if len(runs) > 1:
                at_once = 1  # To learn which run it was, so that it takes no other run's verdict with it.
                continue
            telemetry.log.warning("a replay was stopped", error=str(error))
            judged, seconds = [unjudged(Run.FromString(runs[0][0]))], 0
            judged[0].stopped, judged[0].reason = True, f"Its simulation was stopped: {error}."
        verdicts += judged
    return verdicts, seconds
