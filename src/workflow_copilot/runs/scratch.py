"""Runs a temporary ("scratch") workflow on Skyvern, to test a draft or to open a web page, and then deletes it.

A run acts on real sites, so it is started at most once, even if a replica dies. Each step is recorded in the
`test_runs` row before it is taken. So a replica that takes over the turn polls the existing run, and `sweep` deletes
what a turn left behind.

An HTTP 429 means that Skyvern started nothing, so that request is repeated, for up to twice the timeout. Skyvern hides
the runs of a deleted workflow, so a test is stored before its workflow is deleted.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import Access, require_access
from workflow_copilot.runs import fetch
from workflow_copilot.skyvern import connection
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.errors import is_rate_limit, is_skyvern_error, is_transient
from workflow_copilot.skyvern.run_json import awaits_finally, is_unfinished, walk
from workflow_copilot.skyvern.scratch_workflows import EMPTY_WORKFLOW, run_options
from workflow_copilot.store import Tx, organizations, scratch_runs
from workflow_copilot.store.database import T, now_micros
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.scratch_runs import TestRunRow
from workflow_copilot.telemetry import log
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workers import fairness

POLL_SECONDS = (0.1, 2.0)
"""The first and the longest wait between two polls of a run."""
SETTLE_SECONDS = 5
"""How long to wait for a run, or for its finally block, to appear in Skyvern."""
RETRY_SECONDS = 0.5
SWEEP_SECONDS = 1
"""How often abandoned runs are looked for. It is short because such a run is still acting on real sites."""
SWEEP_AGAIN_SECONDS = 30
GIVE_UP_DAYS = 7


OnBlock = Callable[[str, str], None]
"""A callback that gets a block's label and Skyvern's word for its status, whenever that status changes."""


class DraftRefused(Exception):
    """Skyvern would not save the draft. The message is its reason."""


class NoOutcome(Exception):
    """The run could not be started or polled, through no fault of the draft. The message says why."""


class ScratchRun:
    """One scratch workflow and its run. `seconds` is the run's time limit, by default that of a test."""

    def __init__(self, resources: Resources, skyvern: Skyvern, row: TestRunRow, seconds: float | None = None) -> None:
        self._seconds = seconds or resources.settings.test_run_seconds
        self._resources, self._skyvern, self._row = resources, skyvern, row
        self._database, self._settings = resources.database, resources.settings
        self._scratch_id, self.run_id = row.scratch_id, row.run_id

    async def carry_out(
        self, document: Json, parameters: Json, key_id: str, on_block: OnBlock = lambda *_: None
    ) -> Run:
        """Start the run unless it has been started, and wait for its end. Raises DraftRefused or NoOutcome.

        `key_id` is the API key that asked for the run. If it is no longer valid, this raises AccessEnded instead.
        """
        try:
            if not self.run_id:
                self.run_id = await self._start(document, parameters, key_id) or await self._find_run()
                await self._database.write(scratch_runs.set_run_id, self._row.id, self.run_id)
            run = await self._follow(self.run_id, document["workflow_definition"].get("finally_block_label"), on_block)
        except ServiceError as error:
            if not is_skyvern_error(error):
                raise
            raise NoOutcome(error.message) from None
        run.copilot_test = True
        return run

    async def try_to_remove(self) -> None:
        """Remove the scratch workflow, or leave it to `sweep` if Skyvern fails."""
        with contextlib.suppress(ServiceError):
            await self.remove()

    async def remove(self) -> None:
        """Delete the scratch workflow and cancel its run. This is safe to repeat."""
        # If no id was noted, the workflow may be there all the same. Its idempotency key finds it.
        scratch_id = self._scratch_id or await self._create(EMPTY_WORKFLOW)
        await self._skyvern.delete_workflow(scratch_id)  # First, so that a start that is late gets refused.
        for run in await self._skyvern.list_runs(scratch_id):
            if is_unfinished(run):
                await self._skyvern.cancel_run(run["workflow_run_id"])
        await self._database.write(scratch_runs.set_removed, self._row.id)

    async def _create(self, document: Json) -> str:
        created = await self._skyvern.create_workflow(document, f"workflow-copilot-test-{self._row.id}")
        self._scratch_id = str(created["workflow_permanent_id"])
        return self._scratch_id

    async def _start(self, document: Json, parameters: Json, key_id: str) -> str | None:
        """Create the workflow and start its run. Returns the run's id, or None if it may or may not have started."""
        if self._row.started:
            return None
        access = Access(self._row.organization, key_id)

        async def claim_start(tx: Tx) -> bool:
            await require_access(tx, access, lock=True)
            return await scratch_runs.claim_start(tx, self._row.id, self._scratch_id)

        await self._database.read_committed(require_access, access)  # So that not even the scratch workflow is made.
        try:
            await self._retrying(partial(self._create, document), is_rate_limit)
        except ServiceError as error:
            if error.metadata.get("http_status") in ("400", "422"):
                raise DraftRefused(error.message) from None
            raise
        if not await self._database.write(claim_start):
            return None
        options = run_options(document, parameters, self._seconds)

        async def start_run() -> str:
            await self._database.read_committed(require_access, access)  # It may have ended during a wait.
            return await self._skyvern.start_run(self._scratch_id, options)

        try:
            return await self._retrying(start_run, is_rate_limit)
        except ServiceError as error:
            if is_transient(error) and not is_rate_limit(error):
                return None
            raise

    async def _find_run(self) -> str:
        """Look up the run's id in Skyvern, for when the request that started it got no response."""
        give_up = time.monotonic() + SETTLE_SECONDS
        while not (found := await self._retrying(partial(self._skyvern.list_runs, self._scratch_id), is_transient)):
            if time.monotonic() > give_up:
                raise NoOutcome("The request to start it was interrupted, and Skyvern shows no run")
            await asyncio.sleep(RETRY_SECONDS)
        return str(found[0]["workflow_run_id"])

    async def _follow(self, run_id: str, finally_label: str | None, on_block: OnBlock) -> Run:
        """Poll the run until it ends, or cancel it at its time limit."""
        deadline = self._row.create_time / 1e6 + self._seconds
        reported: dict[int, str] = {}
        settled_at, wait = time.monotonic() + SETTLE_SECONDS, POLL_SECONDS[0]
        while True:
            state, timeline = await self._retrying(partial(self._read, run_id), is_transient)
            blocks = [block for block, _ in walk(timeline)]
            for index, block in enumerate(blocks):
                # A task_v2 has no label until it has ended.
                if block.get("label") and reported.get(index) != (status := str(block.get("status"))):
                    reported[index] = status
                    on_block(str(block.get("label")), status)
            if is_unfinished(state):
                settled_at = time.monotonic() + SETTLE_SECONDS
            elif not awaits_finally(state, blocks, finally_label) or time.monotonic() > settled_at:
                run = await fetch.convert(self._resources, state, timeline)
                with contextlib.suppress(ServiceError):  # The result is worth more than its page.
                    await fetch.add_page(self._resources, self._skyvern, run, timeline)
                return run
            if time.time() > deadline:
                await self._skyvern.cancel_run(run_id)
                run = await fetch.convert(self._resources, state, timeline)
                run.status = RunStatus.RUN_STATUS_TIMED_OUT
                run.error = f"The test was stopped at its time limit of {self._seconds:g} seconds."
                return run
            await asyncio.sleep(wait)
            wait = min(wait * 1.2, POLL_SECONDS[1])

    async def _read(self, run_id: str) -> tuple[Json, list[Json]]:
        if (state := await self._skyvern.get_run(run_id)) is None:
            raise NoOutcome("Its scratch workflow was deleted in Skyvern")
        return state, fetch.fold(state, await self._skyvern.get_timeline(run_id))

    async def _retrying(self, request: Callable[[], Awaitable[T]], may_retry: Callable[[ServiceError], bool]) -> T:
        """Repeat a request while it fails in a way that `may_retry` accepts, for twice Skyvern's timeout at most."""
        give_up = time.monotonic() + 2 * self._settings.skyvern_timeout_seconds
        while True:
            try:
                return await request()
            except ServiceError as error:
                wait = error.retry_after if error.retry_after and is_rate_limit(error) else RETRY_SECONDS
                if not may_retry(error) or time.monotonic() + wait > give_up:
                    raise
            await asyncio.sleep(wait)


async def sweep(resources: Resources) -> None:
    """Delete the scratch workflows left in Skyvern by turns that are no longer running."""
    database = resources.database
    if await database.read(scratch_runs.any_abandoned):
        rows = await database.write(scratch_runs.claim_abandoned, 50, SWEEP_AGAIN_SECONDS * 1000)
        await asyncio.gather(*(_sweep_one(resources, row) for row in rows))


async def remove(resources: Resources, organization: Organization, row: TestRunRow) -> None:
    """Remove a test's scratch workflow from Skyvern, and cancel its run. Raises ServiceError."""
    async with connection.connect(resources, organization) as skyvern:
        await ScratchRun(resources, skyvern, row).remove()


async def _sweep_one(resources: Resources, row: TestRunRow) -> None:
    fairness.set_tenant(row.organization)
    try:
        if not row.removed:
            organization = await resources.database.read(organizations.get, row.organization)
            await remove(resources, organization, row)
    except ServiceError as error:
        give_up = now_micros() - row.create_time > GIVE_UP_DAYS * 86_400e6
        facts = {"organization": row.organization, "skyvern_workflow_id": row.scratch_id, "problem": error.message}
        log.warning("scratch_workflow_not_removed", will_retry=not give_up, **facts)
        if not give_up:
            return
    await resources.database.write(scratch_runs.delete, row.id)
