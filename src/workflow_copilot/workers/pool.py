"""Runs pure functions away from the event loop, since a text's size does not tell what it costs to work on.

Each job is charged to the organization of the call, turn or background work that it is part of (see `fairness`).
The standard process pool would not do: it cannot stop one job, one dead process breaks it for good, and it imports
the parent's main module again.
"""

import asyncio
import pickle
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar, cast

from workflow_copilot.workers.fairness import FairQueue, Tenants, current_tenant
from workflow_copilot.workers.process import Worker, WorkerDied

__all__ = ["MEMORY_BYTES", "CapExceeded", "WorkerDied", "Workers"]

P = ParamSpec("P")
T = TypeVar("T")

MEMORY_BYTES = 1 << 30  # For a job that names no cap of its own.


class CapExceeded(Exception):
    """A job was stopped at its cap on time or memory, such as "5 seconds"."""

    def __init__(self, resource: str, cap: str) -> None:
        super().__init__(f"it went past the {resource} cap of {cap}")
        self.cap = cap


class Workers:
    """Worker processes. Functions, arguments and results must pickle.

    A worker imports a function's module at its first job, unless that is among the modules to `preload`.
    """

    def __init__(
        self, processes: int, seconds: float = 30, tenants: Tenants | None = None, preload: Sequence[str] = ()
    ) -> None:
        self._processes = processes
        self._seconds = seconds
        self._queue = FairQueue(processes, tenants or Tenants())
        self._all = [Worker(preload) for _ in range(self._queue.most_at_once)]
        self._idle = list(self._all)
        """The one that has been idle longest comes first."""

    async def start(self) -> None:
        """Start the processes now, so that the first jobs need not."""
        for worker in self._all[: self._processes]:
            await worker.start()

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `fn` in a worker, under the usual caps. Its exceptions come through, and it stops if cancelled."""
        return await self.run_capped(fn, *args, seconds=self._seconds, memory_bytes=MEMORY_BYTES, **kwargs)

    async def run_capped(
        self, fn: Callable[..., T], /, *args: object, seconds: float, memory_bytes: int, **kwargs: object
    ) -> T:
        """Like `run`, with caps of its own. Waiting for a worker and starting it do not count."""
        tenant = current_tenant()
        async with self._queue.place(tenant):
            job = pickle.dumps((fn, args, kwargs, seconds, memory_bytes))  # Only now, so that a queue holds no copies.
            worker = self._take(tenant.organization)
            try:
                result, error, frames = pickle.loads(await _ask(worker, job, seconds))
                if isinstance(error, MemoryError):
                    raise CapExceeded("memory", f"{memory_bytes / 2**20:,.0f} MiB")
            except BaseException:  # Cancellation too: the work stops with its caller.
                worker.stop()
                raise
            finally:
                self._idle.append(worker)
        if error is not None:
            raise error from RuntimeError(f"in a worker process:\n{frames}")
        return cast(T, result)

    async def close(self) -> None:
        """End every worker. Jobs in progress fail with WorkerDied."""
        for worker in self._all:
            worker.close()
        await asyncio.sleep(0)  # Their sockets close in the loop's next pass.

    def _take(self, organization: str) -> Worker:
        """Best is the one that the organization used last, since its texts are on that one's cache."""
        own = [worker for worker in reversed(self._idle) if worker.organization == organization]
        started = [worker for worker in self._idle if worker.is_alive]
        worker = (own or started or self._idle)[0]
        worker.organization = organization
        self._idle.remove(worker)
        return worker


async def _ask(worker: Worker, job: bytes, seconds: float) -> bytes:
    try:
        try:
            return await worker.ask(job, seconds)
        except (
            WorkerDied
        ):  # Perhaps by the system's hand, for no fault of the job's. It is pure, so it can be repeated.
            return await worker.ask(job, seconds)
    except TimeoutError:
        raise CapExceeded("time", f"{seconds:g} seconds") from None
