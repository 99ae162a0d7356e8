"""Claims and runs each organization's background jobs: sync, explaining incidents and starting fixes.

A job is a row with a due time. One replica at a time holds it by a lease, and another takes over when the lease ends.
So a job's work must be safe to repeat and to stop at any point. A job that fails is due again after a backoff.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping

from workflow_copilot.backoff import backoff_seconds
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.store import jobs, leases, organizations
from workflow_copilot.store.database import now_micros
from workflow_copilot.store.jobs import Job, Kind
from workflow_copilot.store.organizations import Organization
from workflow_copilot.telemetry import LOOP_ROUNDS, bind_log_ids, log
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers import fairness

SOFT_MAX_JOBS = 8
"""Once a replica runs this many jobs, it starts another only for an organization that has none running."""
MAX_JOBS = 64
"""The most jobs that a replica runs at once, apart from those that a call is waiting for."""
MAX_JOB_SECONDS = 3600
POLL_SECONDS = 1.0
CLAIM_RETRY_SECONDS = 0.1
YIELD_SECONDS = 0.05
MAX_BACKOFF_SECONDS = 900

Work = Callable[[Organization], Awaitable[float | None]]
"""The work of a job. It returns the seconds until the job is due again, or None if there is nothing more to do."""


class Scheduler:
    """Runs the jobs of one replica."""

    def __init__(self, resources: Resources, has_turns: Callable[[], bool]) -> None:
        self._has_turns = has_turns
        self._database = resources.database
        self._lease_seconds = resources.settings.lease_seconds
        self._first_backoff = resources.settings.sync_interval_seconds
        self._running: dict[Job, asyncio.Task[None]] = {}
        self.wake = asyncio.Event()

    async def yield_to_turns(self) -> None:
        """Pause briefly if turns are running. Long jobs call this between steps, to leave the event loop to users."""
        if self._has_turns():
            await asyncio.sleep(random.uniform(0.5, 1.5) * YIELD_SECONDS)

    async def start_due(self, works: Mapping[Kind, Work]) -> None:
        """Start a task for each job that is due, as far as the limits allow."""
        for job in await self._database.read_committed(jobs.list_due, 4 * MAX_JOBS):
            if job.kind in works and self._may_start(job):
                self._running[job] = asyncio.create_task(self._run_if_due(job, works[job.kind]))

    async def close(self) -> None:
        """Cancel the running jobs, and release their leases."""
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _may_start(self, job: Job) -> bool:
        has_another = any(other.organization == job.organization for other in self._running)
        return job not in self._running and len(self._running) < (SOFT_MAX_JOBS if has_another else MAX_JOBS)

    async def run_now(self, job: Job, work: Work) -> None:
        """Run a job whether or not it is due, after waiting for any replica that holds it.

        Raises what `work` raises.
        """
        while not await self._claim_and_run(job, work, only_if_due=False):
            await asyncio.sleep(CLAIM_RETRY_SECONDS)

    async def _run_if_due(self, job: Job, work: Work) -> None:
        bind_log_ids(organization=job.organization)
        try:
            await self._claim_and_run(job, work, only_if_due=True)
        except ServiceError as error:
            log.warning("a job failed", job=job.kind, reason=ErrorReason.Name(error.reason))
        except Exception:
            log.exception("a job failed", job=job.kind)
            LOOP_ROUNDS.labels("jobs", "failed").inc()  # So that the alert on failing loops covers jobs too.
        finally:
            del self._running[job]

    async def _claim_and_run(self, job: Job, work: Work, *, only_if_due: bool) -> bool:
        """Claim the job and do it. Returns False if the claim was refused, or the lease was lost before the end."""
        lease, began, write = job.new_lease(self._lease_seconds), now_micros(), self._database.write
        failures = await write(jobs.claim, lease, only_if_due=only_if_due)
        if failures is None:
            return False
        try:
            again_in = await leases.run_renewing(self._database, lease, self._work(job, work), stop_if_lost=True)
            await write(jobs.finish, lease, began, again_in)
        except leases.LeaseLost:
            return False
        except Exception as error:
            await write(jobs.fail, lease, self._backoff(failures, error))
            raise
        self.wake.set()  # The work may have scheduled other jobs.
        return True

    async def _work(self, job: Job, work: Work) -> float | None:
        fairness.set_tenant(job.organization)
        async with asyncio.timeout(MAX_JOB_SECONDS):
            return await work(await self._database.read_committed(organizations.get, job.organization))

    def _backoff(self, failures: int, error: Exception) -> float:
        first, asked = self._first_backoff, error.retry_after if isinstance(error, ServiceError) else None
        return backoff_seconds(failures, first, max(MAX_BACKOFF_SECONDS, first), asked)
