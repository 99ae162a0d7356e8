"""Tries a text on a workflow's stored runs and saved cases, within a time limit, and makes one report of both."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from workflow_copilot.proof.batches import run_in_batches
from workflow_copilot.proof.cases.saved import RebasedCases, WorkflowCases, redacted_cases
from workflow_copilot.proof.pages.old_cases import set_aside
from workflow_copilot.proof.pages.sample import PageProof
from workflow_copilot.proof.replay.judging import Candidate, judge_each, stopped
from workflow_copilot.proof.replay.wrong_data import usual_data
from workflow_copilot.proof.report import CHANGED, SAME, make_report
from workflow_copilot.proof.rules.stored import read_rules
from workflow_copilot.resources import Resources
from workflow_copilot.store import runs
from workflow_copilot.v1.replay_pb2 import ReplayReport, RunReplay

ROUND_RUNS = 40
ROUND_BYTES = 8 << 20
"""Runs are read from the store in rounds of at most this size, and each round is shared among the workers."""
MIN_RUNS_FOR_A_WORKER = 8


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
    """Replay a workflow's stored runs and run its cases on `text`. Raises ServiceError if there is no such workflow.

    `base_text` is the text that `text` was made from, if it is a draft. `on_begin` is called if there are any runs or
    cases. `rebased` has cases to run in place of the saved ones. With `incident_id`, the runs of other incidents are
    left out. If `masked`, runs and cases are tried without their secrets, so that no verdict depends on one.
    """
    settings, read = resources.settings, resources.database.read
    run_ids, stored_count = await read(
        runs.choose_for_replay, organization, workflow_id, settings.replay_runs, incident_id
    )
    cases = WorkflowCases(resources, organization, workflow_id)
    rebased = rebased or await cases.rebase(base_text, text)
    if masked and rebased.change.yaml:
        rebased = await resources.workers.run(redacted_cases, rebased)
    if run_ids or rebased.change.yaml:
        on_begin()
    base = None if base_text is None else resources.text(organization, base_text)
    candidate = Candidate(resources.text(organization, text), base, settings.simulate_code, masked)
    if run_ids and (rules := await read_rules(resources, organization, rebased.change.yaml)):
        offered = await read_rules(resources, organization, rebased.change.added_yaml)
        candidate = replace(candidate, rules=rules, offered_rules=frozenset(rule.name for rule in offered))
    verdicts, stopped_early = await _judge_runs(resources, organization, candidate, run_ids)
    if wrong := [verdict for verdict in verdicts if verdict.wrong_data and verdict.verdict != SAME]:
        # Only now is it worth learning what right data looks like.
        candidate = replace(candidate, usual_data=await usual_data(resources, organization, workflow_id))
        changed = [verdict.run_id for verdict in wrong if verdict.verdict == CHANGED]
        verdicts += (await _judge_runs(resources, organization, candidate, changed))[0]
    by_id = {verdict.run_id: verdict for verdict in verdicts}
    pages = PageProof(
        resources, organization, workflow_id, candidate, {one: by_id[one] for one in run_ids if one in by_id}
    )
    await pages.run()
    results = await cases.judge(text, rebased)
    await set_aside(cases, text, rebased, results, pages.fixed_breakages)
    return make_report(
        list(pages.verdicts.values()),
        stored_count,
        results,
        stopped_early=stopped_early or pages.stopped_early,
        tests=pages.tests,
        why_no_pages=pages.why_no_pages,
    )


async def _judge_runs(
    resources: Resources, organization: str, candidate: Candidate, run_ids: list[str]
) -> tuple[list[RunReplay], bool]:
    """Judge as many runs as there is time for. Returns their verdicts, and whether the time ran out first."""
    verdicts: list[RunReplay] = []
    job, seconds = partial(judge_each, candidate), resources.settings.replay_seconds
    while run_ids and seconds > 0:
        found = await resources.database.read(runs.read_for_replay, organization, run_ids[:ROUND_RUNS], ROUND_BYTES)
        run_ids = run_ids[len(found) :]
        stored = [
            (run.body, None if run.text is None else resources.text(organization, run.text)) for run in found if run
        ]
        worker_count = min(resources.settings.workers, math.ceil(len(stored) / MIN_RUNS_FOR_A_WORKER))
        shares = [stored[index::worker_count] for index in range(worker_count)]
        results = await asyncio.gather(
            *(run_in_batches(resources.workers, job, share, stopped, seconds=seconds) for share in shares)
        )
        judged = [verdict for done, _ in results for verdict in done]
        verdicts += judged
        if len(judged) < len(stored):
            return verdicts, True
        seconds = min((left for _, left in results), default=seconds)
    return verdicts, bool(run_ids)
