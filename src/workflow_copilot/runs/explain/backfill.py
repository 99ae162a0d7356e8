"""Explains an organization's stored runs, a few at a time."""

import asyncio
from collections.abc import AsyncIterator

from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs.explain.explainer import Explainer
from workflow_copilot.store import Database, runs
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.paging import MAX_SIZE, PageRequest
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus
from workflow_copilot.v1.activity_pb2 import BackfillActivityStatusesRequest as Request
from workflow_copilot.v1.activity_pb2 import BackfillActivityStatusesResponse as Progress
from workflow_copilot.v1.errors_pb2 import ErrorReason

DEFAULT_CONCURRENCY = 4
MAX_CONCURRENCY = 16
_ERASED = (ErrorReason.ERROR_REASON_RUN_NOT_FOUND, ErrorReason.ERROR_REASON_WORKFLOW_NOT_FOUND)


async def backfill(
    resources: Resources, explainer: Explainer, organization: Organization, request: Request
) -> AsyncIterator[Progress]:
    """A run is started only when the caller is reading, so a caller who leaves stops the spending."""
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
                under_way[asyncio.create_task(_explain(explainer, organization, run_id, request.force))] = run_id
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


async def _explain(explainer: Explainer, organization: Organization, run_id: str, force: bool) -> ActivityStatus | None:
    try:
        return (await explainer.explain_stored(organization, run_id, force=force)).status
    except ServiceError as error:
        if error.reason not in _ERASED:
            raise
        return None
