"""The supervisor, which runs every background loop of a replica. `server.app` and `server.turn_services` list them.

A loop is a function that does one round of work, and may raise. The supervisor calls it repeatedly. An error is logged
and counted, and the next round comes at the usual time. There is no backoff, because leases must be renewed and revoked
keys noticed on time. Instead, a loop that keeps failing is logged less and less often.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from workflow_copilot.store.database import is_outage
from workflow_copilot.telemetry import LOOP_ROUNDS, log


@dataclass(frozen=True)
class Loop:
    """Work that a replica repeats for as long as it serves."""

    name: str
    """The `loop` label of its metrics and log lines."""
    run_round: Callable[[], Awaitable[object]]
    pause_seconds: float | None
    """The wait before each round. With None, a round runs only when `wake` is set."""
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    """Setting this event ends the pause early."""
    starts_at_once: bool = False
    """Whether the first round runs without a pause before it."""
    shutdown_seconds: float = 0
    """The time that the loop gets at shutdown to finish its round and run one more. With 0, it is cancelled."""


@contextlib.asynccontextmanager
async def supervise(*loops: Loop) -> AsyncIterator[None]:
    """Run the loops in the background for the duration of an `async with` block."""
    stopping = asyncio.Event()
    tasks = {asyncio.create_task(_repeat(loop, stopping), name=f"loop {loop.name}"): loop for loop in loops}
    try:
        yield
    finally:
        stopping.set()
        for task, loop in tasks.items():
            if loop.shutdown_seconds:
                loop.wake.set()
                asyncio.get_running_loop().call_later(loop.shutdown_seconds, task.cancel)
            else:
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _repeat(loop: Loop, stopping: asyncio.Event) -> None:
    succeeded, outages, failed = (LOOP_ROUNDS.labels(loop.name, outcome) for outcome in ("ok", "outage", "failed"))
    failures_in_a_row = 0
    is_last = False
    if loop.starts_at_once:
        loop.wake.set()
    while not is_last:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(loop.pause_seconds):
                await loop.wake.wait()
        loop.wake.clear()
        is_last = stopping.is_set()
        try:
            await loop.run_round()
        except (Exception, asyncio.CancelledError) as error:
            # A round also gets CancelledError from awaiting a task that someone else cancelled. That is a failure.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if is_outage(error):  # The driver has logged it, and readiness shows it.
                outages.inc()
                continue
            failed.inc()
            failures_in_a_row += 1
            if failures_in_a_row.bit_count() == 1:  # The 1st, 2nd, 4th, 8th and so on.
                log.error("a background loop failed", loop=loop.name, in_a_row=failures_in_a_row, exc_info=error)
        else:
            succeeded.inc()
            if failures_in_a_row:
                log.info("a background loop has recovered", loop=loop.name)
            failures_in_a_row = 0
