"""Fetches the finished runs of an organization's linked workflows from Skyvern.

Skyvern lists runs by when they were created, newest first, with no cursor and no order by when they ended. So a sync
first puts each new run in a queue, finished or not, and only then moves its cursor and fetches. A run leaves the queue
once it is stored, so a sync can stop at any point and the next one goes on.

It works on many runs at a time, with only a few requests under way. Those runs move in step, since they share their
calls to a worker (see `workers.batching`). Each is still stored by a write of its own, as a recorded run is.

While its replica runs a turn, a sync slows down to some 25 runs a second.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from workflow_copilot import telemetry
from workflow_copilot.backoff import backoff_seconds
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.fetch import RunFetcher
from workflow_copilot.runs.record import ENDED
from workflow_copilot.skyvern.client import Skyvern, pages_of_runs
from workflow_copilot.skyvern.errors import is_rate_limit, is_skyvern_error, is_transient
from workflow_copilot.skyvern.parallel import map_calls
from workflow_copilot.skyvern.run_json import UNFINISHED, ListedRun, read_listed, started_by
from workflow_copilot.store import runs, sync_queue
from workflow_copilot.store.database import T, is_outage, now_micros
from workflow_copilot.store.organizations import DAY_SECONDS, Organization
from workflow_copilot.store.paging import LAST
from workflow_copilot.store.sync_queue import Linked, Queued
from workflow_copilot.v1.activity_pb2 import Run, SyncProblem, SyncRunsResponse
from workflow_copilot.workers.batching import Batcher
from workflow_copilot.workers.pool import CapExceeded, WorkerDied

REQUESTS_AT_ONCE = 4
RUNS_AT_ONCE = 20
STORES_AT_ONCE = 4
"""The limit on PostgreSQL, where each takes a connection that calls need too. On SQLite, all share a commit."""
BATCH = 100
MAX_PROBLEMS = 100

# A run can show up in the list a moment after a newer one has, so each sync reads a little past its cursor.
OVERLAP_RUNS = 20
OVERLAP_MICROS = 600 * 10**6

BUSY_STATUSES = ("429", "503")
BUSY_TRIES = 3
MAX_BUSY_SECONDS = 10
"""The longest wait for a busy Skyvern. If it asks for a longer one, the sync ends."""
TRIES_IF_FAILING, TRIES_IF_UNREADABLE = 30, 3
RETRY_SECONDS, MAX_RETRY_SECONDS = 60, 3600


class Sync:
    """One sync of one organization.

    It awaits `yield_to_turns` before each request, to let more urgent work go first.
    """

    def __init__(
        self,
        resources: Resources,
        organization: Organization,
        skyvern: Skyvern,
        yield_to_turns: Callable[[], Awaitable[None]],
    ) -> None:
        self._yield_to_turns = yield_to_turns
        self._resources, self._database, self._settings = resources, resources.database, resources.settings
        self._organization, self._skyvern = organization, skyvern.through(self._request)
        self._fetcher = RunFetcher(resources, organization, self._skyvern)
        self._batcher = Batcher()
        self._requesting = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._storing = asyncio.Semaphore(STORES_AT_ONCE if self._database.shared else RUNS_AT_ONCE)
        self._org, self._id = organization.name, secrets.token_hex(8)
        self._linked: dict[str, Linked] = {}
        self._skyvern_ids: dict[str, str] = {}
        self._busy_until = 0.0
        self._last_begun: dict[str, asyncio.Event] = {}
        """For each workflow, an event that is set when the run whose fetch began last has been dealt with."""
        self._report = SyncRunsResponse()

    async def run(self, *, retry_now: bool) -> SyncRunsResponse:
        """List the new runs and fetch those that have ended. Raises ServiceError if Skyvern is down or busy.

        With `retry_now`, runs that could not be read earlier are tried again without waiting for their backoff.
        """
        linked = await self._database.read(sync_queue.list_linked, self._org)
        self._linked = {workflow.skyvern_id: workflow for workflow in linked}
        self._skyvern_ids = {workflow.workflow_id: workflow.skyvern_id for workflow in linked}
        cursor = await self._list_new_runs()
        await map_calls(self._list_earlier_runs, [one for one in linked if one.since_time is None], REQUESTS_AT_ONCE)
        await self._find_newly_ended_runs()

        next_up = partial(sync_queue.next_batch, state="ended", due_by=LAST if retry_now else now_micros(), limit=BATCH)
        while batch := await self._database.read(next_up, self._org, self._id):
            await self._fetch_all(batch)
        while await self._database.write(sync_queue.delete_done, self._org, cursor - OVERLAP_MICROS, 1000):
            pass
        return self._report

    # Listing

    async def _list_new_runs(self) -> int:
        """Queue the runs created since the cursor, and return the new cursor. With no new runs, this is one request."""
        old = new = await self._database.read(sync_queue.get_cursor, self._org)
        since = {
            skyvern_id: max(workflow.since_time, old - OVERLAP_MICROS)
            for skyvern_id, workflow in self._linked.items()
            if workflow.since_time is not None
        }
        older = 0
        async with contextlib.aclosing(self._pages(self._skyvern.list_account_runs)) as pages:
            async for page in pages:
                await self._enqueue(page, since)
                # A time in the future would move the cursor past runs that have yet to be created.
                times = [run.create_time for run in page if run.create_time and run.create_time <= now_micros()]
                new = max([new, *times])
                older += sum(created < old for created in times)
                if older >= OVERLAP_RUNS or not since:
                    break
        if new > old:
            await self._database.write(sync_queue.move_cursor, self._org, new)
        return new

    async def _list_earlier_runs(self, workflow: Linked) -> None:
        """Queue the past runs of a newly linked workflow. `_list_new_runs` finds its later ones."""
        since = now_micros() - int(self._settings.sync_look_back_days * DAY_SECONDS * 10**6)
        request = partial(
            self._skyvern.list_workflow_runs, workflow.skyvern_id, datetime.fromtimestamp(since / 1e6, UTC)
        )
        try:
            async for page in self._pages(request):
                await self._enqueue(page, {workflow.skyvern_id: since})
        except ServiceError as error:
            await self._raise_if_outage(error)
            self._report_problem(error.message, workflow_id=workflow.workflow_id, will_retry=True)
        else:
            await self._database.write(sync_queue.set_listed, self._org, workflow, since)

    async def _find_newly_ended_runs(self) -> None:
        """Find the queued runs that have ended since an earlier sync saw them running, and mark them for fetching."""
        if not await self._database.read(sync_queue.next_batch, self._org, self._id, "unfinished", LAST, 1):
            return
        async for page in self._pages(partial(self._skyvern.list_account_runs, statuses=UNFINISHED)):
            unfinished = [run.run_id for run in page if run.unfinished]
            await self._database.write(sync_queue.set_still_unfinished, self._org, self._id, unfinished)
        await self._database.write(sync_queue.presume_ended, self._org, self._id)

    async def _pages(self, request: Callable[[int], Awaitable[list[object]]]) -> AsyncGenerator[list[ListedRun]]:
        async for items in pages_of_runs(request):
            page = [read_listed(item) for item in items]
            for _ in range(page.count(None)):
                self._report_problem("An item in Skyvern's list of runs names no run or no workflow")
            yield [run for run in page if run]

    async def _enqueue(self, page: list[ListedRun], since: dict[str, int]) -> None:
        queued = [
            Queued(
                run_id=run.run_id,
                workflow_id=self._linked[run.skyvern_id].workflow_id,
                version_id=run.version_id,
                create_time=run.create_time or now_micros(),
                state="unfinished" if run.unfinished else "ended",
            )
            for run in page
            if run.skyvern_id in since and not run.is_test and (run.create_time or LAST) >= since[run.skyvern_id]
        ]
        if queued:
            await self._database.write(sync_queue.add, self._org, self._id, queued)

    # Fetching

    async def _fetch_all(self, batch: list[Queued]) -> None:
        deleted = await self._database.read(runs.deleted_among, self._org, [queued.run_id for queued in batch])
        waiting, done = (queued for queued in batch if queued.run_id not in deleted), list(deleted)
        tasks = [asyncio.create_task(self._fetch_each(waiting, done)) for _ in range(RUNS_AT_ONCE)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._database.write(sync_queue.set_done, self._org, done)

    async def _fetch_each(self, waiting: Iterator[Queued], done: list[str]) -> None:
        for queued in waiting:
            # A workflow's runs are stored oldest first, since each is compared with those before it.
            before = self._last_begun.get(queued.workflow_id)
            dealt_with = self._last_begun[queued.workflow_id] = asyncio.Event()
            try:
                is_done = await self._fetch(queued, before)
            except ServiceError as error:
                await self._raise_if_outage(error)
                is_done = await self._note_failure(queued, error.message, is_transient(error))
            except (CapExceeded, WorkerDied):
                is_done = await self._note_failure(queued, "It is too large to be read", transient=False)
            except Exception:
                telemetry.log.exception("a run could not be read", run_id=queued.run_id)
                is_done = await self._note_failure(queued, "It could not be read; the log says why", transient=False)
            if is_done:
                done.append(queued.run_id)
            if before:  # This run may have been skipped early, and the next one waits only for it.
                await before.wait()
            dealt_with.set()

    async def _fetch(self, queued: Queued, after: asyncio.Event | None) -> bool:
        """Fetch and store one run. Returns False if it has not ended after all, as when a retry is still to come."""
        skyvern_id = self._skyvern_ids.get(queued.workflow_id, "")
        with self._batcher.collecting():
            run = await self._fetcher.fetch(queued.run_id, queued.version_id, skyvern_id)
            if run is None:
                self._report_problem("Skyvern no longer has it", queued.run_id, queued.workflow_id)
                return True
            if run.status not in ENDED:
                await self._database.write(sync_queue.set_still_unfinished, self._org, self._id, [queued.run_id])
                return False
            run.run_id, run.workflow_id = queued.run_id, queued.workflow_id
            ready = await repository.prepare_fetched(self._resources, self._organization, run)
        if after:
            await after.wait()
        async with self._storing:
            await repository.store_fetched(self._resources, self._organization, ready)
        await self._enqueue_child_runs(run, queued)
        self._report.run_count += 1
        telemetry.SYNCED_RUNS.labels("stored").inc()
        return True

    async def _enqueue_child_runs(self, run: Run, queued: Queued) -> None:
        """Queue the child runs that this run started, since Skyvern's list of all runs leaves them out."""
        children = [
            Queued(run_id, self._linked[skyvern_id].workflow_id, "", queued.create_time, "ended")
            for run_id, skyvern_id in started_by(run)
            if skyvern_id in self._linked
        ]
        if children:
            await self._database.write(sync_queue.add, self._org, self._id, children)

    # Requests and faults

    async def _request(self, request: Callable[[], Awaitable[T]]) -> T:
        """Make one request when few are under way. It keeps its place if it is retried, so that it is the next."""
        with self._batcher.expecting():
            async with self._requesting:
                return await self._retry_if_busy(request)

    async def _retry_if_busy(self, request: Callable[[], Awaitable[T]]) -> T:
        """Make a request, and retry it if Skyvern is busy. All of this sync's requests then wait together."""
        tries = 0
        while True:
            tries += 1
            await self._yield_to_turns()
            while (wait := self._busy_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            try:
                return await request()
            except ServiceError as error:
                seconds = (error.retry_after or 0) * tries
                if (
                    error.metadata.get("http_status") not in BUSY_STATUSES
                    or tries == BUSY_TRIES
                    or seconds > MAX_BUSY_SECONDS
                ):
                    raise
                self._busy_until = max(self._busy_until, time.monotonic() + seconds)

    async def _raise_if_outage(self, error: ServiceError) -> None:
        """Raise if the database or Skyvern is down or busy, and return if only one run or workflow is at fault.

        To tell which, this makes another small request to Skyvern.
        """
        if is_outage(error) or is_rate_limit(error):
            raise error
        if is_skyvern_error(error):
            await self._skyvern.list_account_runs(1, size=1)

    async def _note_failure(self, queued: Queued, problem: str, transient: bool) -> bool:
        """Report a run that could not be fetched, and schedule a retry. Returns True if it has no tries left."""
        will_retry = queued.failures + 1 < (TRIES_IF_FAILING if transient else TRIES_IF_UNREADABLE)
        self._report_problem(problem, queued.run_id, queued.workflow_id, will_retry)
        retry_time = now_micros() + int(backoff_seconds(queued.failures, RETRY_SECONDS, MAX_RETRY_SECONDS) * 1e6)
        await self._database.write(sync_queue.set_failed, self._org, self._id, queued.run_id, retry_time)
        return not will_retry

    def _report_problem(self, problem: str, run_id: str = "", workflow_id: str = "", will_retry: bool = False) -> None:
        telemetry.log.warning(
            "sync skipped a run or workflow", run_id=run_id, workflow_id=workflow_id, will_retry=will_retry
        )
        telemetry.SYNCED_RUNS.labels("passed_over").inc()
        self._report.problem_count += 1
        if len(self._report.problems) < MAX_PROBLEMS:
            reported = SyncProblem(run_id=run_id, workflow_id=workflow_id, message=problem, will_retry=will_retry)
            self._report.problems.append(reported)
