"""Sends the small jobs of many tasks to a worker in one call.

A call costs about as much CPU as a small job does. The tasks also get their results at the same moment, so what they
write next shares a commit on SQLite. A task cannot tell that its job was batched: if a batch fails in any way, each of
its jobs is run again alone, under its own caps.
"""

import asyncio
import contextlib
import pickle
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")

MAX_JOB_BYTES = 256 << 10
"""A larger job goes alone. It has little to gain, and a batch must fit in the memory cap of one job."""
MAX_WAIT_SECONDS = 0.25

current_batcher: ContextVar["Batcher | None"] = ContextVar("batcher", default=None)


@dataclass
class _Batch:
    jobs: list[bytes] = field(default_factory=list)
    results: list[Any] | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Batcher:
    """Batches the jobs of a few tasks of one organization. A batch is sent as soon as no more jobs are expected."""

    def __init__(self) -> None:
        self._open: _Batch | None = None
        self._expected = 0
        self._none_expected = asyncio.Event()

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Batch the jobs that the current task gives to `Workers.run` during the `with`."""
        token = current_batcher.set(self)
        try:
            yield
        finally:
            current_batcher.reset(token)

    @contextlib.contextmanager
    def expecting(self) -> Iterator[None]:
        """Hold batches back during the `with`, since the current task is waiting for the input of its next job."""
        self._expected += 1
        self._none_expected.clear()
        try:
            yield
        finally:
            self._expected -= 1
            if not self._expected:
                self._none_expected.set()

    async def run(self, job: Callable[[], T], in_worker: Callable[[Callable[[], Any]], Awaitable[Any]]) -> T:
        """Run a job through `in_worker`, along with others if there are any. The first of a batch sends it."""
        if len(pickled := pickle.dumps(job)) <= MAX_JOB_BYTES:
            batch = self._open = self._open or _Batch()
            position = len(batch.jobs)
            batch.jobs.append(pickled)
            await (batch.ended.wait() if position else self._send(batch, in_worker))
            if batch.results:
                return cast(T, batch.results[position])
        return cast(T, await in_worker(job))

    async def _send(self, batch: _Batch, in_worker: Callable[[Callable[[], Any]], Awaitable[Any]]) -> None:
        try:
            await self._wait_for_others()
            if len(batch.jobs) > 1:
                with contextlib.suppress(Exception):  # The job that is at fault raises it again, when it runs alone.
                    batch.results = await in_worker(partial(_run_each, batch.jobs))
        finally:
            batch.ended.set()

    async def _wait_for_others(self) -> None:
        try:
            await asyncio.sleep(0)  # The tasks that were woken along with this one come first.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    while self._expected:
                        await self._none_expected.wait()
        finally:
            self._open = None


def _run_each(jobs: list[bytes]) -> list[Any]:
    return [pickle.loads(job)() for job in jobs]
