"""Erases what has outlived its retention. Any number of replicas can do so at once."""

import asyncio
from collections.abc import Awaitable, Callable

from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, runs, turns
from workflow_copilot.store.database import now_micros
from workflow_copilot.telemetry import log

BATCH = 50
"""Small, so that no transaction keeps turns waiting."""


async def keep_house(resources: Resources) -> None:
    settings = resources.settings
    # Each takes a time and a limit, and returns how much it erased.
    chores: dict[Callable[[Tx, int, int], Awaitable[int]], float] = {
        turns.expire_events: settings.event_retention_hours * 3600
    }
    if settings.retention_days:
        chores[chats.delete_unused] = chores[runs.delete_older] = settings.retention_days * 86_400
    while True:
        await asyncio.sleep(min(60, *chores.values()))
        try:
            erased = 0
            for chore, seconds in chores.items():
                while count := await resources.database.write(chore, now_micros() - int(seconds * 1e6), BATCH):
                    erased += count
            if erased:
                await resources.database.scrub()
        except Exception:
            log.exception("housekeeping failed")
