"""Erases the rows that have outlived their retention. Any number of replicas can do so at once."""

from collections.abc import Awaitable, Callable

from workflow_copilot.copilot.events import expire_events
from workflow_copilot.resources import Resources
from workflow_copilot.settings import Settings
from workflow_copilot.store import Tx, chats, deletion, event_log, incidents, leases, reruns, runs
from workflow_copilot.store.database import now_micros

BATCH = 50
"""The most rows that one transaction erases. It is small, so that no transaction keeps turns waiting."""

Eraser = Callable[[Tx, int, int], Awaitable[int]]
"""A query that takes a time and a limit, erases that many older rows at most, and returns how many it erased."""


def _retention_seconds(settings: Settings) -> dict[Eraser, float]:
    seconds: dict[Eraser, float] = {
        expire_events: settings.event_retention_hours * 3600,
        event_log.expire: settings.event_log_retention_days * 86_400,
    }
    if settings.retention_days:
        seconds[chats.delete_unused] = seconds[runs.delete_older] = settings.retention_days * 86_400
        seconds[incidents.delete_older] = settings.retention_days * 86_400
        seconds[reruns.delete_older] = max(settings.retention_days, reruns.KEPT_DAYS) * 86_400
    return seconds


def pause_seconds(settings: Settings) -> float:
    """Return how often to look for expired rows: every minute, or more often if a retention is shorter than that."""
    return min(60, *_retention_seconds(settings).values())


async def erase_expired(resources: Resources) -> None:
    """Erase all expired events, chats, runs and incidents, and the rows that an interrupted deletion left behind."""
    database, erased = resources.database, 0
    if await database.read_committed(leases.is_outdated):
        return
    for eraser, seconds in _retention_seconds(resources.settings).items():
        while count := await deletion.write(database, eraser, now_micros() - int(seconds * 1e6), BATCH):
            erased += count
    while await deletion.write(database, deletion.erase_leftovers):
        erased += 1
    if erased:
        await database.purge_deleted()
