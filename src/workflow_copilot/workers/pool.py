"""Runs pure functions in worker processes, so that a slow job, even on a small input, cannot block the service.

Each job has a cap on time and memory, and waits its organization's turn (see `fairness`). `main` is the program that
the workers run. The standard process pool would not do: it cannot stop one job, one dead process breaks it for good,
and it imports the parent's main module again.

What earlier jobs left in a worker counts against its memory, so a job that lacks room for that reason is repeated in a
fresh worker.
"""

import asyncio
import atexit
import contextlib
import functools
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

from workflow_copilot.workers import main
from workflow_copilot.workers.batching import current_batcher
from workflow_copilot.workers.fairness import SPARE_WORKERS, FairQueue, Tenants, current_tenant
from workflow_copilot.workers.main import FORK_REQUEST_BYTES, NUMBER_BYTES

P = ParamSpec("P")
T = TypeVar("T")
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

MEMORY_BYTES = 1 << 30
"""The memory cap of a job that names none of its own."""
CGROUP_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
SERVICE_BYTES = 384 << 20
"""The least part of a memory limit that is kept for the service's own process. It gets a quarter if that is more."""
SANDBOX_BYTES = 64 << 20
"""The part of a memory limit that is kept for each worker's code sandbox, which is a process of its own."""
LEAST_WORKER_BYTES = 128 << 20
"""What a worker needs to check a workflow of the largest default size."""
BROWSER_IDLE_SECONDS = 120
"""How long a Chromium is kept after its last job. That covers the model's thinking between two replays."""
_INHERITED = ("PATH", "PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ", "TMP", "HOME", "WORKFLOW_COPILOT_CHROMIUM")
"""The prefixes of the environment variables that workers get. No key is among them."""


class WorkerDied(Exception):
    """The process that ran a job ended without an answer. Other jobs are not affected."""


class CapExceeded(Exception):
    """A job was stopped at its cap on time or memory, such as "5 seconds"."""

    def __init__(self, resource: str, cap: str) -> None:
        super().__init__(f"it went past the {resource} cap of {cap}")
        self.cap = cap


def container_memory_limit() -> int | None:
    """Return the bytes of memory that this process's container may use, or None if it has no limit."""
    for file in CGROUP_LIMIT_FILES:
        with contextlib.suppress(OSError, ValueError):  # For no limit, cgroup v2 says "max" and v1 a huge number.
            if (limit := int(file.read_text())) < 1 << 60:
                return limit
    return None


def worker_memory_cap(memory_limit: int, workers: int) -> int:
    """Return the bytes that each worker may allocate, so that all workers and the service fit in `memory_limit`."""
    for_workers = memory_limit - max(SERVICE_BYTES, memory_limit // 4)
    return max(LEAST_WORKER_BYTES, for_workers // workers - SANDBOX_BYTES)


def prepare_workers(preload: Sequence[str]) -> None:
    """Have the workers' modules imported from now on, in another process, while this one goes on with its own start."""
    _fork_server.start(preload)


class Workers:
    """A pool of worker processes. Functions, their arguments and their results must be picklable.

    A worker imports a function's module at its first job, unless that is among the modules to `preload`. With a
    `memory_limit` for the whole service, each worker is held to an equal part of it, whatever cap a job names. With
    `idle_seconds`, a worker ends when it has had no job for that long.
    """

    def __init__(
        self,
        processes: int,
        seconds: float = 30,
        tenants: Tenants | None = None,
        preload: Sequence[str] = (),
        memory_limit: int | None = None,
        spares: int = SPARE_WORKERS,
        idle_seconds: float | None = None,
    ) -> None:
        self._processes = processes
        self._seconds = seconds
        self._idle_seconds = idle_seconds
        self._tenants = tenants or Tenants()
        self._queue = FairQueue(processes, self._tenants, spares)
        self._worker_bytes = worker_memory_cap(memory_limit or sys.maxsize, self._queue.most_at_once)
        self._all = [_Worker(preload) for _ in range(self._queue.most_at_once)]
        self._idle = list(self._all)
        """The workers that have no job, with the one that has been idle longest first."""

    @functools.cached_property
    def browsers(self) -> "Workers":
        """The pool for jobs that use Chromium, so that no other job waits behind one. Each worker has its own."""
        return Workers(1, self._seconds, self._tenants, spares=1, idle_seconds=BROWSER_IDLE_SECONDS)

    async def start(self) -> None:
        """Start the processes now, so that the first jobs need not."""
        for worker in self._all[: self._processes]:
            await worker.start()

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `fn` in a worker, under the default caps. Its exceptions are raised here, and cancelling stops it."""
        if batcher := current_batcher.get():
            in_worker = functools.partial(self.run_capped, seconds=self._seconds, memory_bytes=MEMORY_BYTES)
            return await batcher.run(functools.partial(fn, *args, **kwargs), in_worker)
        return await self.run_capped(fn, *args, seconds=self._seconds, memory_bytes=MEMORY_BYTES, **kwargs)

    async def run_capped(
        self, fn: Callable[..., T], /, *args: object, seconds: float, memory_bytes: int, **kwargs: object
    ) -> T:
        """Call `fn` in a worker under the given caps. The time spent waiting for a worker does not count."""
        tenant, memory_bytes = current_tenant(), min(memory_bytes, self._worker_bytes)
        async with self._queue.slot(tenant):
            # Pickling waits until now, so that the queue holds no copies.
            job = pickle.dumps((fn, args, kwargs, seconds, memory_bytes, self._worker_bytes))
            worker = self._take(tenant.organization)
            try:
                result, error, frames = pickle.loads(await _ask_with_retry(worker, job, seconds))
                if isinstance(error, MemoryError):
                    raise CapExceeded("memory", f"{memory_bytes / 2**20:,.0f} MiB")
            except BaseException:  # This includes cancellation: the work stops with its caller.
                worker.stop()
                raise
            finally:
                self._idle.append(worker)
                worker.stop_after(self._idle_seconds)
        if error is not None:
            raise error from RuntimeError(f"in a worker process:\n{frames}")
        return cast(T, result)

    async def close(self) -> None:
        """End every worker. Jobs in progress fail with WorkerDied."""
        for worker in self._all:
            worker.close()
        if "browsers" in vars(self):
            await self.browsers.close()
        await asyncio.sleep(0)  # Their sockets close in the loop's next pass.

    def _take(self, organization: str) -> "_Worker":
        """Take an idle worker. Prefer the one that the organization used last, since it has cached that one's texts."""
        own = [worker for worker in reversed(self._idle) if worker.organization == organization]
        started = [worker for worker in self._idle if worker.is_alive]
        worker = (own or started or self._idle)[0]
        worker.organization = organization
        worker.stop_after(None)
        self._idle.remove(worker)
        return worker


async def _ask_with_retry(worker: "_Worker", job: bytes, seconds: float) -> bytes:
    """Send a pickled job to a worker, and once more if its process dies. Raises CapExceeded after `seconds`."""
    try:
        with contextlib.suppress(WorkerDied):  # That need not be the job's fault, and a pure job can be repeated.
            return await worker.ask(job, seconds)
        return await worker.ask(job, seconds)
    except TimeoutError:
        raise CapExceeded("time", f"{seconds:g} seconds") from None


class _Worker:
    """The service's handle on one worker process. When that process has ended, the next job starts another."""

    def __init__(self, preload: Sequence[str]) -> None:
        self.organization: str | None = None
        """The organization whose job this worker ran last."""
        self._preload = preload
        self._streams: Streams | None = None
        self._pid = 0
        self._closed = False
        self._stop_timer: asyncio.TimerHandle | None = None

    @property
    def is_alive(self) -> bool:
        return self._streams is not None and not self._streams[0].at_eof()

    async def start(self) -> Streams:
        if self._streams and self.is_alive:
            return self._streams
        try:
            return await self._fork()
        except (EOFError, ConnectionError):  # The fork server was dying. After a moment, `fork` replaces it.
            await asyncio.sleep(0.1)
            return await self._fork()

    async def _fork(self) -> Streams:
        if self._closed:
            raise WorkerDied("the worker processes were shut down")
        self.stop()
        self._streams = reader, writer = await asyncio.open_unix_connection(sock=_fork_server.fork(self._preload))
        self._pid = int.from_bytes(await reader.readexactly(NUMBER_BYTES))
        return reader, writer

    async def ask(self, job: bytes, seconds: float) -> bytes:
        """Send a pickled job and return the pickled answer. After a TimeoutError, the worker must be stopped."""
        try:
            reader, writer = await self.start()
            async with asyncio.timeout(seconds):
                writer.writelines([len(job).to_bytes(NUMBER_BYTES), job])
                return await reader.readexactly(int.from_bytes(await reader.readexactly(NUMBER_BYTES)))
        except (EOFError, ConnectionError):
            self._pid = 0
            self.stop()
            raise WorkerDied("a worker process ended before it answered") from None

    def stop(self) -> None:
        if self._pid and self.is_alive:  # A dead worker's id may be another process's by now.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        if self._streams:
            self._streams[1].transport.abort()
        self._streams, self._pid = None, 0

    def stop_after(self, seconds: float | None) -> None:
        """Set when the process is stopped. None calls that off."""
        if self._stop_timer:
            self._stop_timer.cancel()
        self._stop_timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.stop)

    def close(self) -> None:
        self._closed = True
        self.stop()


class _ForkServer:
    """A process that imports the jobs' modules once, and from which workers are then forked in milliseconds."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._has_workers = False
        atexit.register(self._stop)

    def start(self, preload: Sequence[str]) -> socket.socket:
        """Start the process unless it is running, and return the socket for its requests."""
        if self._running is None or self._running[0].poll() is not None:
            self._stop()
            self._running, self._has_workers = _start_fork_server(preload), False
        return self._running[1]

    def fork(self, preload: Sequence[str]) -> socket.socket:
        """Return a socket to a new worker. The socket reads as closed if the fork server has just died."""
        requests, self._has_workers = self.start(preload), True
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(requests, [" ".join(preload).encode().ljust(FORK_REQUEST_BYTES)], [theirs.fileno()])
        return ours

    def _stop(self) -> None:
        if self._running:
            process, requests = self._running
            if not self._has_workers:  # It may still be importing, and has nothing to clean up.
                process.kill()
            requests.close()
            process.wait()


def _start_fork_server(preload: Sequence[str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", main.__name__, *preload],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={**environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # Ctrl-C is for the service, which may want to finish its calls.
        )
    return process, ours


_fork_server = _ForkServer()
