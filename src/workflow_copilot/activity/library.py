"""Where runs come from: the store, and else the organization's Skyvern."""

from collections.abc import Awaitable, Callable

from workflow_copilot.activity.run import ENDED, MAX_ID_CHARS, pack, shrink
from workflow_copilot.errors import invalid, not_found
from workflow_copilot.resources import Resources
from workflow_copilot.store import runs
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.runs import StoredRun
from workflow_copilot.v1.activity_pb2 import Run

Fetch = Callable[[Organization, str], Awaitable[Run | None]]
"""Reads a run from its engine. None means that there is no such run, or no engine to ask."""


class RunLibrary:
    def __init__(self, resources: Resources, fetch: Fetch | None = None) -> None:
        self._database = resources.database
        self._workers = resources.workers
        self._max_bytes = resources.settings.max_run_bytes
        self._fetch = fetch

    async def record(self, organization: Organization, run: Run) -> None:
        """Store a run, or replace the one with its id. Raises ServiceError if it is malformed or too large."""
        await self._put(organization, run, fetched=False)

    async def get(self, organization: Organization, run_id: str) -> Run:
        return (await self.find(organization, run_id, whole=True)).run

    async def find(self, organization: Organization, run_id: str, *, whole: bool) -> StoredRun:
        """The run, or only its header. One that is not stored, or was fetched before it ended, is fetched."""
        if not run_id or len(run_id) > MAX_ID_CHARS or not run_id.isprintable():
            raise invalid("run_id", f"must be 1 to {MAX_ID_CHARS} printable characters")
        stored = await self._database.read(runs.find, organization.name, run_id, whole=whole)
        outdated = stored is None or (stored.fetched and stored.run.status not in ENDED)
        if outdated and self._fetch and (run := await self._fetch(organization, run_id)):
            # Nobody chose to send this run, so there is nobody to tell that it is too large.
            run = await self._workers.run(shrink, run, self._max_bytes)
            run.run_id = run_id
            await self._put(organization, run, fetched=True)
            stored = await self._database.read(runs.find, organization.name, run_id, whole=whole)
        if stored is None:
            raise not_found("run", run_id)
        return stored

    async def _put(self, organization: Organization, run: Run, *, fetched: bool) -> None:
        if not run.run_id:
            raise invalid("run.run_id", "is required")
        packed = await self._workers.run(pack, run, self._max_bytes)
        await self._database.write(
            runs.put,
            *(organization.name, packed.header, packed.body, packed.content_hash),
            to_backfill=run.status in ENDED and not run.copilot_test,
            fetched=fetched,
        )
