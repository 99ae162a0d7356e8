"""Erases what has outlived its retention, and what tests left in Skyvern. Any number of replicas can do so at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from workflow_copilot.copilot.events import steps
from workflow_copilot.errors import ServiceError
from workflow_copilot.incidents import grouping
from workflow_copilot.resources import Resources
from workflow_copilot.runs import scratch
from workflow_copilot.store import Tx, chats, deletion, event_log, runs
from workflow_copilot.store.database import now_micros
from workflow_copilot.telemetry import log, surviving_faults

BATCH = 50
"""Small, so that no transaction keeps turns waiting."""


async def keep_house(resources: Resources) -> None:
    settings = resources.settings
    # Each takes a time and a limit, and returns how much it erased.
    chores: dict[Callable[[Tx, int, int], Awaitable[int]], float] = {
        steps.expire_events: settings.event_retention_hours * 3600,
        event_log.expire: settings.event_log_retention_days * 86_400,
    }
    if settings.retention_days:
        chores[chats.delete_unused] = chores[runs.delete_older] = settings.retention_days * 86_400
    while True:
        await asyncio.sleep(min(60, *chores.values()))
        try:
            erased = 0
            for chore, seconds in chores.items():
                while count := await deletion.write(
                    resources.database, chore, now_micros() - int(seconds * 1e6), BATCH
                ):
                    erased += count
            while await deletion.write(resources.database, deletion.erase_leftovers):
                erased += 1
            if erased:
                await resources.database.purge_deleted()
            await grouping.rewrite_due(resources)
        except Exception:
            log.exception("housekeeping failed")


async def look_for_neighbours(resources: Resources) -> None:
    """So that a worker is ready for a second organization before its first call."""
    while not resources.neighbours.exist:
        with contextlib.suppress(ServiceError):
            for name in await resources.database.glance(_two_with_keys):
                resources.neighbours.meet(name)
        await asyncio.sleep(1)


async def _two_with_keys(tx: Tx) -> list[str]:
    rows = await tx.all("SELECT DISTINCT organization FROM api_keys WHERE revoke_time IS NULL LIMIT 2")
    return [row["organization"] for row in rows]


@contextlib.asynccontextmanager
async def sweeping_tests(resources: Resources) -> AsyncIterator[None]:
    """Sweep each second, since an abandoned test is still acting on real sites, and once more at the end."""
    ending = asyncio.Event()

    async def keep_sweeping() -> None:
        is_last = False
        while not is_last:
            with contextlib.suppress(TimeoutError):
                is_last = await asyncio.wait_for(ending.wait(), 1)
            with surviving_faults("sweeping test runs failed"):
                await scratch.sweep(resources)

    task = asyncio.create_task(keep_sweeping())
    try:
        yield
    finally:
        ending.set()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(task, 3)
