"""Reads a whole run from Skyvern: its state, its timeline, the page where it ended, and the version that ran."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.runs.record import MAX_ID_CHARS, failed_block
from workflow_copilot.skyvern import connection, last_page, parallel, task_v2
from workflow_copilot.skyvern.capture import ending
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import read_copy
from workflow_copilot.skyvern.errors import unexpected_answer
from workflow_copilot.skyvern.run_json import add_actions, goal_of, may_hide_webhook_error, to_run, walk, webhook_error
from workflow_copilot.store import scratch_runs, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workflow import ExportError

RUNS_AT_ONCE = 3


async def fetch_run(resources: Resources, organization: Organization, run_id: str) -> Run | None:
    """Fetch one run from the organization's Skyvern. Returns None if there is no such run, or no Skyvern."""
    if not connection.is_connected(resources.settings, organization):
        return None
    async with connection.connect(resources, organization) as skyvern:
        return await RunFetcher(resources, organization, skyvern).fetch(run_id)


async def fetch_for_each(
    resources: Resources,
    organization: Organization,
    run_ids: list[str],
    fetch: Callable[[Skyvern, str], Awaitable[None]],
    seconds: float,
) -> None:
    """Call `fetch` for a few runs at a time, to get what sync leaves out. Raises TimeoutError or ServiceError."""
    async with connection.connect(resources, organization) as skyvern, asyncio.timeout(seconds):
        await parallel.map_calls(partial(fetch, skyvern), run_ids, RUNS_AT_ONCE)


class RunFetcher:
    """Fetches runs from Skyvern. Use a new one for each batch, since it caches workflow versions that can change."""

    def __init__(self, resources: Resources, organization: Organization, skyvern: Skyvern) -> None:
        self._resources, self._database = resources, resources.database
        self._organization, self._skyvern = organization.name, skyvern
        self._owners: dict[str, tuple[str, bool]] = {}
        self._versions_read: set[tuple[str, str]] = set()
        self._reading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """A lock for each workflow, so that runs that are fetched together read their version only once."""
        self._numbers: dict[tuple[str, str], int] = {}
        self._version_ids: dict[tuple[str, int], object] = {}
        """The id of each numbered version of a workflow that has been read, or None for a gap in the numbers."""

    async def fetch(self, run_id: str, version_id: str = "", listed_under: str = "") -> Run | None:
        """Fetch a run, or return None if Skyvern has no such run.

        The optional arguments come from Skyvern's list of runs. `version_id` saves a request. `listed_under` is
        Skyvern's id of the run's workflow, which is needed to read a child run (one that another run started).
        """
        if not (found := await self._skyvern.get_run_with_timeline(run_id, listed_under)):
            return None
        state, timeline = found
        timeline = fold(state, timeline)
        run = await convert(self._resources, state, timeline)
        with _unless_refused():
            await add_page(self._resources, self._skyvern, run, timeline)
        if skyvern_id := run.engine_workflow_id:
            if may_hide_webhook_error(state):
                with _unless_refused():
                    run.webhook_error = webhook_error(await self._skyvern.get_run_details(run_id))
            run.workflow_id, run.copilot_test = await self._owner_of(skyvern_id)
            if not run.workflow_id and (copy := await self._skyvern.get_workflow(skyvern_id)):
                run.goal = goal_of(copy)
            with _unless_refused():
                version_id = version_id or await self._skyvern.find_version_id(skyvern_id, run_id)
            run.engine_version_id = one_line(version_id, MAX_ID_CHARS)
            run.workflow_version = await self.find_version(run)
            run.engine_version = self._numbers.get((run.workflow_id, run.engine_version_id), 0)
        return run

    async def _owner_of(self, skyvern_id: str) -> tuple[str, bool]:
        """Return the id of the workflow that is linked to this copy, or "", and whether the copy is a test's."""
        if skyvern_id not in self._owners:
            linked = await self._database.read(workflows.find_by_skyvern_id, self._organization, skyvern_id)
            is_test = await self._database.read(scratch_runs.is_scratch, self._organization, skyvern_id)
            self._owners[skyvern_id] = linked or "", is_test
        return self._owners[skyvern_id]

    async def find_version(self, run: Run) -> int:
        """Return our number for the version that ran, or 0 if it is none of ours. Stores Skyvern's text for replay."""
        if not (run.workflow_id and run.engine_version_id):
            return 0
        if (key := (run.workflow_id, run.engine_version_id)) not in self._versions_read:
            async with self._reading[run.workflow_id]:
                if key not in self._versions_read:
                    with _unless_refused(), contextlib.suppress(ExportError):
                        await self._read_version(run)
                    self._versions_read.add(key)
        return await self._database.read_committed(workflows.version_that_ran, self._organization, run)

    async def _read_version(self, run: Run) -> None:
        """Fetch and store the version that ran, even if it is known, since Skyvern can edit a version in place."""
        if version := await self._get_version(run.engine_workflow_id, run.engine_version_id):
            self._numbers[run.workflow_id, run.engine_version_id] = version["version"]
            copy = await self._resources.workers.run(read_copy, version)
            if len(copy.yaml.encode()) <= self._resources.settings.max_workflow_bytes:
                await self._database.write(workflows.put_skyvern_version, self._organization, run.workflow_id, copy)

    async def _get_version(self, skyvern_id: str, version_id: str) -> Json | None:
        """Find a version by its id, reading one at a time from the latest down, since most runs ran a recent one.

        Skyvern's endpoint that lists versions returns them all in full, with no paging, which can be too large to read.
        """
        latest = await self._skyvern.get_workflow(skyvern_id)
        if latest is None or latest.get("workflow_id") == version_id:
            return latest
        for number in range(latest["version"] - 1, 0, -1):
            if self._version_ids.get((skyvern_id, number), version_id) != version_id:
                continue  # It was read for another run, and is not the one.
            version = await self._skyvern.get_workflow(skyvern_id, number)
            self._version_ids[skyvern_id, number] = found = version and version.get("workflow_id")
            if found == version_id:
                return version
        return None


@contextlib.contextmanager
def _unless_refused() -> Iterator[None]:
    """Suppress Skyvern's refusal of a request for optional data.

    An outage still raises, since an ended run is fetched only once and would lack that data for good.
    """
    try:
        yield
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_SKYVERN_REFUSED:
            raise


def fold(state: Json, timeline: list[Json]) -> list[Json]:
    """Give each task_v2 one entry in a timeline, as `convert` and `add_page` need it. Raises ServiceError."""
    try:
        return task_v2.fold(state, timeline)
    except RecursionError:
        raise unexpected_answer() from None


async def convert(resources: Resources, state: Json, timeline: list[Json]) -> Run:
    """Turn Skyvern's state and timeline of a run into a Run, in a worker."""
    try:
        return await resources.workers.run(_convert, state, timeline)
    except (ValueError, RecursionError):
        raise unexpected_answer() from None


def _convert(state: Json, timeline: list[Json]) -> Run:
    run = to_run(state, timeline)
    add_actions(run, timeline, _failed_index(run))
    ending.add_to_run(run, [block for block, _ in walk(timeline)], _failed_index(run))
    return run


async def add_page(resources: Resources, skyvern: Skyvern, run: Run, timeline: list[Json]) -> None:
    """Add to the run the page on which it failed or ended. Raises ServiceError."""
    await last_page.add_artifacts(resources.workers, skyvern, run, timeline, _failed_index(run))


def _failed_index(run: Run) -> int | None:
    failed = failed_block(run)
    return next((index for index, block in enumerate(run.blocks) if block is failed), None)
