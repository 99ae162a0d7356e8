"""Explains a run in the cheapest way: from the store, else by a rule, and only then by asking the model.

An explanation (an ActivityStatus) is stored under the hash of the run's content. Concurrent requests for the same one
share a model call.

That call is shared across replicas, goes on if its callers leave, and is taken over if its replica dies. A forced call
that falls back to the facts leaves the stored explanation as it was.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from workflow_copilot import telemetry
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.explain import browser_faults
from workflow_copilot.runs.explain.rules import Rules
from workflow_copilot.runs.explain.status import from_facts, of_fallback, of_wrong_data
from workflow_copilot.runs.explain.summary import Summarizer
from workflow_copilot.runs.record import ENDED
from workflow_copilot.store import Database, Tx, leases, run_data, runs, statuses
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.paging import MAX_SIZE, PageRequest
from workflow_copilot.store.statuses import StatusKey
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, Anomaly, FallbackReason, Run
from workflow_copilot.v1.activity_pb2 import BackfillActivityStatusesRequest as Request
from workflow_copilot.v1.activity_pb2 import BackfillActivityStatusesResponse as Progress
from workflow_copilot.v1.errors_pb2 import ErrorReason

POLL_SECONDS = 0.1
DEFAULT_CONCURRENCY = 4
MAX_CONCURRENCY = 16
_ERASED = (ErrorReason.ERROR_REASON_RUN_NOT_FOUND, ErrorReason.ERROR_REASON_WORKFLOW_NOT_FOUND)


class Explanation(NamedTuple):
    """The explanation of a run, and whether it came from the store."""

    status: ActivityStatus
    cached: bool = False


class Explainer:
    """Explains runs. The constructor raises SettingsError if the operator's rules are faulty."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._database = resources.database
        self._rules = Rules(resources.settings.activity_rules_file)
        self._summarizer = Summarizer(resources)
        self._tasks: dict[StatusKey, asyncio.Task[ActivityStatus]] = {}

    async def close(self) -> None:
        """Cancel the model calls and release their leases, so that other replicas need not wait for them to end."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def explain_stored(
        self, organization: Organization, run_id: str, *, force: bool = False, fail_fast: bool = False
    ) -> Explanation:
        """Explain a run by its id.

        `force` ignores a stored explanation. `fail_fast` does not ask the model if it had an outage a moment ago.
        """
        header = await repository.find(self._resources, organization, run_id, whole=False)
        if known := await self._from_header(StatusKey(organization.name, header.content_hash), header.run, force):
            return known
        # By now the run may have been recorded again, or explained by another call, so this starts from the top.
        whole = await repository.find(self._resources, organization, run_id, whole=True)
        key = StatusKey(organization.name, whole.content_hash)
        return await self._from_whole(organization, key, whole.run, force, fail_fast)

    async def explain_given(self, organization: Organization, given: Run, *, force: bool) -> Explanation:
        """Explain a run that the caller sends, without storing the run."""
        _, packed = await repository.prepare(self._resources, organization, given)
        key, run = StatusKey(organization.name, packed.content_hash), Run.FromString(packed.body)
        if run.workflow_id:
            await self._database.read(runs.require_workflow, organization.name, run)
        if stored := (await self._database.read(statuses.get_status, key)).status:
            run.activity_status.CopyFrom(stored)
        run.anomalies.extend(await self._database.read(_stored_anomalies, organization.name, run))
        return await self._from_whole(organization, key, run, force)

    async def _from_header(self, key: StatusKey, run: Run, force: bool) -> Explanation | None:
        """Explain a run without its blocks, or return None if the model must be asked."""
        if run.status not in ENDED:
            return Explanation(from_facts(run, FallbackReason.FALLBACK_REASON_RUN_NOT_ENDED))
        if run.anomalies:
            return Explanation(of_wrong_data(run))
        if run.HasField("activity_status") and not force:
            return Explanation(run.activity_status, cached=True)
        if run.fell_back_block_labels:
            status = of_fallback(run)
        elif rule := self._rules.match(run):
            is_own_fault = rule.name == browser_faults.BROWSER_LOST and (
                await browser_faults.find_rule(self._resources, key.organization, run) is browser_faults.CLOSED_BY_CODE
            )
            status = (browser_faults.CLOSED_BY_CODE if is_own_fault else rule).explain(run)
        else:
            return None
        await self._database.write(statuses.put_status, key, run, status)
        telemetry.log.info("run explained by rule", rule=status.rule)
        telemetry.CALLS_SAVED.labels(status.rule).inc()
        return Explanation(status)

    async def _from_whole(
        self, organization: Organization, key: StatusKey, run: Run, force: bool, fail_fast: bool = False
    ) -> Explanation:
        if known := await self._from_header(key, run, force):
            return known
        # Concurrent requests share one task, which continues even if every caller is cancelled.
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._ask_or_wait(organization, key, run, force, fail_fast))
            self._tasks[key].add_done_callback(lambda _: self._forget(key))
        return Explanation(await asyncio.shield(self._tasks[key]))

    def _forget(self, key: StatusKey) -> None:
        task = self._tasks.pop(key)
        if not task.cancelled():
            task.exception()  # Its callers report it. If they have all left, there is nobody to tell.

    async def _ask_or_wait(
        self, organization: Organization, key: StatusKey, run: Run, force: bool, fail_fast: bool
    ) -> ActivityStatus:
        """Ask the model under a lease, or wait for the answer of the replica that holds that lease."""
        lease = key.new_lease(self._resources.settings.lease_seconds)
        while not await self._database.write(statuses.claim_status, lease, run, force):
            while (entry := await self._database.read(statuses.get_status, key)).claimed:
                await asyncio.sleep(POLL_SECONDS)
            if answer := entry.outcome if force else entry.status or entry.outcome:
                return answer
        work = self._summarizer.summarize(organization, run, fail_fast)
        try:
            # The callers want the status even if it can no longer be stored.
            outcome = await leases.run_renewing(self._database, lease, work, stop_if_lost=False)
        except Exception:
            await self._database.write(leases.release, lease)
            raise
        await self._database.write(statuses.finish_status, lease, outcome)
        return outcome


async def _stored_anomalies(tx: Tx, organization: str, run: Run) -> list[Anomaly]:
    """Return the anomalies of the stored run with this id, if it has the same status and data."""
    if not (anomalies := await run_data.anomalies_of(tx, organization, run.run_id)):
        return []
    stored = await runs.get(tx, organization, run.run_id)
    return anomalies if (stored.status, stored.blocks) == (run.status, run.blocks) else []


async def backfill(
    resources: Resources, explainer: Explainer, organization: Organization, request: Request
) -> AsyncIterator[Progress]:
    """Explain an organization's stored runs, a few at a time, and yield the progress.

    More runs are started only while the caller keeps reading, so no tokens are spent after it disconnects.
    """
    database = resources.database
    scope = (organization.name, request.workflow_id, request.force)
    total = await database.read(runs.count_to_backfill, *scope)
    total = min(total, request.max_runs or total)
    run_ids = _run_ids(database, *scope, total)
    concurrency = min(request.concurrency or DEFAULT_CONCURRENCY, MAX_CONCURRENCY)
    under_way: dict[asyncio.Task[ActivityStatus | None], str] = {}
    done = failed = 0
    yield Progress(total=total)
    try:
        while True:
            while len(under_way) < concurrency and (run_id := await anext(run_ids, None)):
                explaining = _explain_unless_erased(explainer, organization, run_id, request.force)
                under_way[asyncio.create_task(explaining)] = run_id
            if not under_way:
                return
            finished, _ = await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                run_id = under_way.pop(task)
                if status := task.result():
                    done += 1
                    failed += status.source == ActivitySource.ACTIVITY_SOURCE_FACTS
                    yield Progress(total=total, done=done, failed=failed, run_id=run_id, activity_status=status)
    finally:
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)


async def _run_ids(
    database: Database, organization: str, workflow_id: str, force: bool, left: int
) -> AsyncIterator[str]:
    token = ""
    while left:
        page = PageRequest(min(left, MAX_SIZE), token)
        run_ids, token = await database.read(runs.list_to_backfill, organization, workflow_id, force, page)
        left = left - len(run_ids) if token else 0
        for run_id in run_ids:
            yield run_id


async def _explain_unless_erased(
    explainer: Explainer, organization: Organization, run_id: str, force: bool
) -> ActivityStatus | None:
    try:
        return (await explainer.explain_stored(organization, run_id, force=force)).status
    except ServiceError as error:
        if error.reason not in _ERASED:
            raise
        return None
