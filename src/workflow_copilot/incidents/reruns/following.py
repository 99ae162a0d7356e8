"""Finds out how the runs that were started again went, whether or not the organization syncs. It starts nothing."""

from functools import partial

from workflow_copilot.errors import ServiceError
from workflow_copilot.incidents.reruns import starting
from workflow_copilot.incidents.reruns.history import list_all
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.fetch import RUNS_AT_ONCE, RunFetcher
from workflow_copilot.runs.record import ENDED
from workflow_copilot.skyvern import connection, parallel
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.errors import is_blocked, is_rate_limit
from workflow_copilot.skyvern.run_json import UNFINISHED
from workflow_copilot.store import Tx, incidents, jobs, reruns, runs
from workflow_copilot.store.database import is_outage, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.organizations import DAY_SECONDS, Organization
from workflow_copilot.store.reruns import Start
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import RerunResult
from workflow_copilot.workers.pool import CapExceeded, WorkerDied

POLL_SECONDS = 15
SEARCH_SECONDS = 3600
"""How long the background job looks for a run whose start was not confirmed. Each call looks once more."""
FOLLOW_SECONDS = 7 * DAY_SECONDS


async def follow_all(resources: Resources, organization: Organization) -> float | None:
    """Do the job that follows an organization's new runs. Returns the seconds until it is due again, if it is."""
    database = resources.database
    if not (starts := await database.read(reruns.list_followed, organization.name)):
        return None
    overdue = now_micros() - resources.settings.skyvern_timeout_seconds * 1e6  # Until then its call awaits the answer.
    due = [start for start in starts if start.new_run_id or start.request_time < overdue]
    async with connection.connect(resources, organization) as skyvern:
        await Follower(resources, organization, skyvern).follow(due)
    if await database.read(incidents.next_to_explain, organization.name):
        await database.write(jobs.schedule, jobs.Job(organization.name, "explain"))
    return min(POLL_SECONDS, resources.settings.sync_interval_seconds)


async def _stop_following(tx: Tx, organization: str, start: Start) -> None:
    """Stop following a start, and tell clients that its incident now counts its outcome."""
    if await reruns.stop_following(tx, organization, start) and start.new_run_id:
        _, incident_id = await reruns.place_of(tx, organization, start.run_id)
        if incident_id:
            await incidents.log_update(tx, await incidents.get(tx, organization, incident_id))


class Follower:
    """Looks for the new runs of unconfirmed starts, and stores the new runs that have ended."""

    def __init__(self, resources: Resources, organization: Organization, skyvern: Skyvern) -> None:
        self._resources, self._database, self._skyvern = resources, resources.database, skyvern
        self._organization, self._org = organization, organization.name
        self._fetcher = RunFetcher(resources, organization, skyvern)

    async def follow(self, starts: list[Start]) -> None:
        """Ask Skyvern once about these starts. Raises ServiceError if it is down or busy."""
        if starts:
            unfinished = await self._list_unfinished()
            due = [start for start in starts if start.new_run_id not in unfinished]
            await parallel.map_calls(self._follow, due, RUNS_AT_ONCE)

    async def _list_unfinished(self) -> set[str]:
        """List the runs that need not be fetched yet. Without that list, each is fetched."""
        try:
            listed = await list_all(partial(self._skyvern.list_account_runs, statuses=UNFINISHED))
        except ServiceError as error:
            if not is_blocked(error):
                raise
            return set()
        return {run.run_id for run, _ in listed.values() if run.unfinished}

    async def _follow(self, start: Start) -> None:
        is_over = False
        if start.new_run_id:
            is_over = start.result != RerunResult.RERUN_RESULT_RUNNING or await self._store_if_ended(start)
        elif new_run_id := await starting.find_new_run(self._skyvern, start):
            await self._database.write(starting.confirm, self._org, Author(), start, new_run_id)
            await self._database.write(jobs.schedule, jobs.Job(self._org, "reruns"))
            return
        if (
            is_over
            or now_micros() - start.request_time > (FOLLOW_SECONDS if start.new_run_id else SEARCH_SECONDS) * 1e6
        ):
            await self._database.write(_stop_following, self._org, start)

    async def _store_if_ended(self, start: Start) -> bool:
        """Store a new run if it has ended. Returns whether there is nothing more to wait for."""
        if await self._database.read(runs.deleted_among, self._org, [start.new_run_id]):
            return True
        try:
            run = await self._fetcher.fetch(start.new_run_id)
            if run is None or not run.workflow_id:
                return True
            if run.status in ENDED:
                await repository.store_fetched(self._resources, self._organization, run)
            return run.status in ENDED
        except (CapExceeded, WorkerDied):
            return True
        except ServiceError as error:
            if is_outage(error) or is_rate_limit(error):
                raise
            log.warning("a new run could not be read", run_id=start.new_run_id)
            return False
