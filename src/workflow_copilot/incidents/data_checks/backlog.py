"""Judges the runs that lacked history when they arrived, once older ones have followed.

Nothing says when a backlog is complete. So storing an older run only counts it, and the next `review` goes through the
latest runs once, oldest first, however many have come by then. It covers only the newest 100, so a longer backlog is
judged whole only if it is recorded oldest first, as sync does.
"""

from workflow_copilot.incidents import grouping
from workflow_copilot.incidents.data_checks import history, judging
from workflow_copilot.resources import Resources
from workflow_copilot.runs.anomalies import Profile
from workflow_copilot.runs.causes import Cause
from workflow_copilot.store import Tx, jobs, organizations, run_data, runs, workflows
from workflow_copilot.store.database import is_outage
from workflow_copilot.store.paging import LAST
from workflow_copilot.store.run_data import PastRun
from workflow_copilot.telemetry import log


async def judge(resources: Resources, organization: str, workflow_id: str) -> None:
    """Judge a workflow's backlog, if it has one. After an error, it stays due."""
    try:
        if count := await resources.database.read_committed(run_data.count_backlog, workflow_id):
            await _judge_latest(resources, organization, workflow_id)
            await resources.database.write(run_data.clear_backlog, workflow_id, count)
    except Exception as error:
        if is_outage(error):
            raise
        log.warning("a backlog of runs could not be judged", workflow_id=workflow_id, exc_info=error)


async def _judge_latest(resources: Resources, organization: str, workflow_id: str) -> None:
    database, row, version = resources.database, None, ""
    for past in await database.read(run_data.history, workflow_id, LAST, ""):
        header = past.header
        if not past.standing.lacked_history or past.standing.accepted or header.anomalies:
            row = None  # It keeps its verdict, which the next baseline is built with.
            continue
        profile = Profile.from_bytes(past.profile or b"")
        if row is None or version != history.version_of(header):
            row = (await history.build(resources, organization, header, profile, past.end_time)).row
        verdict = judging.observe(row, profile, past.end_time)
        row, version = verdict.after, history.version_of(header)
        if verdict.wrong:
            if stored := await database.read(runs.find, organization, header.run_id, whole=True):
                cause = await judging.find_cause(resources, organization, stored.run, verdict.wrong)
                await database.write(_store, organization, past, verdict, cause)
        elif verdict.standing.accepted or verdict.standing.doubted != past.standing.doubted:
            await database.write(_store, organization, past, verdict, None)


async def _store(tx: Tx, organization: str, past: PastRun, verdict: judging.Verdict, cause: Cause | None) -> None:
    header = past.header
    await workflows.lock_for_run(tx, organization, header.workflow_id)
    if not await run_data.set_standing(tx, organization, past, verdict.standing):
        return
    if cause:
        await run_data.set_anomalies(tx, organization, header.run_id, cause.anomalies)
        await judging.confirm_doubts(tx, organization, header, cause, verdict.confirmed_ages, past.end_time)
        await grouping.group(tx, organization, header, cause)
    elif verdict.standing.doubted:
        await grouping.doubt_what_it_resolved(tx, organization, header)
    await run_data.delete_baselines(tx, header.workflow_id)
    if cause and (await organizations.get(tx, organization)).draft_fixes:
        await jobs.schedule(tx, jobs.Job(organization, "explain"))
