"""Lets requests for the same status share one piece of work: in this process by a task, across replicas by a claim."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable

from workflow_copilot.errors import ServiceError
from workflow_copilot.store import Database, activity_statuses
from workflow_copilot.store.activity_statuses import Key
from workflow_copilot.v1.activity_pb2 import ActivityStatus, Run

POLL_SECONDS = 0.1

Work = Callable[[], Awaitable[ActivityStatus]]


class Once:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._tasks: dict[Key, asyncio.Task[ActivityStatus]] = {}

    async def do(self, key: Key, run: Run, work: Work, *, force: bool) -> ActivityStatus:
        """What `work` comes to, here or elsewhere. It goes on, and is stored, even if every caller leaves."""
        task = self._tasks.get(key)
        if task is None:
            task = self._tasks[key] = asyncio.create_task(self._claim_or_wait(key, run, work, force))
            task.add_done_callback(lambda _: self._forget(key))
        return await asyncio.shield(task)

    def _forget(self, key: Key) -> None:
        task = self._tasks.pop(key)
        if not task.cancelled():
            task.exception()  # Its callers report it. If they have all left, there is nobody to tell.

    async def close(self) -> None:
        """Give up all work and its claims, so that other replicas need not wait for the leases."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _claim_or_wait(self, key: Key, run: Run, work: Work, force: bool) -> ActivityStatus:
        holder = secrets.token_hex(8)
        while not await self._database.write(activity_statuses.claim, key, run, holder, self._lease_seconds, force):
            while (entry := await self._database.read(activity_statuses.get, key)).claimed:
                await asyncio.sleep(POLL_SECONDS)
            if answer := entry.outcome if force else entry.status or entry.outcome:
                return answer
        renewing = asyncio.create_task(self._keep_claim(key, holder))
        outcome = None
        try:
            outcome = await work()
            return outcome
        finally:
            renewing.cancel()
            await self._database.write(activity_statuses.release, key, holder, outcome)

    async def _keep_claim(self, key: Key, holder: str) -> None:
        while True:
            await asyncio.sleep(self._lease_seconds / 3)
            with contextlib.suppress(ServiceError):  # At worst, another replica asks the model too.
                await self._database.write(activity_statuses.renew, key, holder, self._lease_seconds)
