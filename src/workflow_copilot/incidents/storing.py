"""Stores a run and updates its incident, in one transaction.

A run is in at most one incident. For one that completed, a broken rule ranks above wrong data, and that above a
fallback. The transaction cannot wait for a worker, so a check that needs one raises NeedsWorker. The transaction is
then rolled back, the work is done, and it runs again.
"""

from dataclasses import dataclass

from workflow_copilot.incidents import grouping, review
from workflow_copilot.incidents.data_checks.judging import DataCheck, NeedsWorker
from workflow_copilot.incidents.data_checks.rules import BrokenRules
from workflow_copilot.resources import Resources
from workflow_copilot.runs.causes import Cause
from workflow_copilot.runs.record import ENDED, PackedRun, has_data, is_real
from workflow_copilot.store import Tx, jobs, runs, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.activity_pb2 import Run


@dataclass(frozen=True)
class ReadyRun:
    """A run with all that can be worked out for it before the runs that precede it are stored."""

    run: Run
    packed: PackedRun
    cause: Cause | None


async def make_ready(resources: Resources, organization: Organization, run: Run, packed: PackedRun) -> ReadyRun:
    return ReadyRun(run, packed, await grouping.find_cause(resources, organization.name, run, packed.header))


async def store_run(resources: Resources, organization: Organization, ready: ReadyRun, *, fetched: bool) -> None:
    """Store a run, and put it in its incident."""
    run, packed, cause = ready.run, ready.packed, ready.cause
    check = None if packed.profile is None else DataCheck(resources, organization.name, run, packed.profile)
    rules = BrokenRules(resources, organization.name, run)
    while True:
        try:
            is_due = await resources.database.write(_store, organization, packed, cause, check, rules, fetched)
            break
        except NeedsWorker as needs:
            await needs.work()
    if is_due and not fetched:  # A sync reviews once, when it ends.
        await grouping.rewrite_due(resources, run.workflow_id or None)
        await review.review_due(resources, organization.name)


async def _store(
    tx: Tx,
    organization: Organization,
    packed: PackedRun,
    cause: Cause | None,
    check: DataCheck | None,
    rules: BrokenRules,
    fetched: bool,
) -> bool:
    """Store a run and update its incident in one transaction, so that the run is counted exactly once.

    Returns whether an incident is due for a review or a rewrite.
    """
    is_due = breaks_a_rule = False
    header = packed.header
    if is_real(header):
        has_rules = await workflows.lock_for_run(tx, organization.name, header.workflow_id)
        if has_rules and has_data(header):
            broken, is_muted = await rules.cause(tx)
            cause, breaks_a_rule = broken or cause, bool(broken) and not is_muted
    if await runs.put(
        tx,
        organization.name,
        header,
        packed.body,
        packed.content_hash,
        packed.kind,
        to_backfill=header.status in ENDED and not header.copilot_test,
        fetched=fetched,
    ):
        if check and not breaks_a_rule:  # A broken rule says more than a comparison could, unless it is muted.
            cause = await check.judge(tx) or cause
        is_due = await grouping.group(tx, organization.name, header, cause)
        if check:
            await check.record(tx, cause)
    if cause and not fetched and organization.draft_fixes:  # A sync schedules this itself, when it ends.
        await jobs.schedule(tx, jobs.Job(organization.name, "explain"))
    return is_due
