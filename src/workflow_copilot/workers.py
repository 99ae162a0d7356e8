"""Runs pure functions away from the event loop, so that a large workflow never stalls anyone's stream.

A worker is a fresh interpreter that runs this module and answers one pickled call at a time. The standard
process pool would not do: it cannot stop one call, one dead process breaks it for good, and it imports the
parent's main module again.
"""

import asyncio
import contextlib
import copyreg
import faulthandler
import gc
import io
import os
import pickle
import queue
import re
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, NoReturn, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

INLINE_BYTES = 6_000  # A few milliseconds of work, which no stream will notice.
MEMORY_BYTES = 1 << 30  # For a call that names no cap of its own.
_ALIAS = re.compile(rb"[\s\[{,:?]\*[^\s*]")  # A short text with YAML aliases can stand for a huge one.
_INHERITED = ("PATH", "PYTHON", "LD_", "DYLD_", "SYSTEMROOT", "LANG", "LC_", "TZ", "TMP", "HOME")  # Never keys.


class WorkerDied(Exception):
    """The process that ran a call ended without an answer. Other calls are not affected."""


class CapExceeded(Exception):
    """A call was stopped at its cap on time or memory, such as "5 seconds"."""

    def __init__(self, resource: str, cap: str) -> None:
        super().__init__(f"it went past the {resource} cap of {cap}")
        self.cap = cap


class Workers:
    """A pool of at most `processes` worker processes, each started when it is first needed.

    Functions, arguments and results must pickle. A worker imports the function's module, so keep that light.
    """

    def __init__(self, processes: int) -> None:
        self._slots = asyncio.Semaphore(processes)
        self._threads = ThreadPoolExecutor(processes, thread_name_prefix="worker-pipe")
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._closed = False

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `fn` here if its arguments are small, and otherwise in a worker. Its exceptions come through."""
        call = pickle.dumps((fn, args, kwargs, None, MEMORY_BYTES))
        if len(call) <= INLINE_BYTES and not (b"&" in call and _ALIAS.search(call)):
            return fn(*args, **kwargs)
        return cast(T, await self._send(call, None, MEMORY_BYTES))

    async def run_capped(
        self, fn: Callable[..., T], /, *args: object, seconds: float, memory_bytes: int, **kwargs: object
    ) -> T:
        """Call `fn` in a worker, and stop it at either cap. Waiting for a worker and starting it do not count."""
        call = pickle.dumps((fn, args, kwargs, seconds, memory_bytes))
        return cast(T, await self._send(call, seconds, memory_bytes))

    async def close(self) -> None:
        """End every worker. Calls in progress fail with WorkerDied."""
        self._closed = True
        for worker in self._busy:
            worker.process.kill()
        while self._idle:
            self._idle.pop().stop()
        await asyncio.to_thread(self._threads.shutdown)

    async def _send(self, call: bytes, seconds: float | None, memory_bytes: int) -> object:
        async with self._slots:
            worker = self._take()
            self._busy.add(worker)
            try:
                answer = await asyncio.get_running_loop().run_in_executor(self._threads, worker.ask, call, seconds)
                result, error, frames = pickle.loads(answer)
                if isinstance(error, MemoryError):
                    raise CapExceeded("memory", f"{memory_bytes / 2**20:,.0f} MiB")
            except BaseException:  # Cancellation too: the work stops with its caller.
                worker.stop()
                raise
            finally:
                self._busy.discard(worker)
            if self._closed:
                worker.stop()
            else:
                self._idle.append(worker)
        if error is not None:
            raise error from RuntimeError(f"in a worker process:\n{frames}")
        return result

    def _take(self) -> "_Worker":
        if self._closed:
            raise WorkerDied("the worker processes were shut down")
        while self._idle:
            worker = self._idle.pop()
            if worker.process.poll() is None:
                return worker
            worker.stop()
        return _Worker()


class _Worker:
    """The parent's end of one process."""

    def __init__(self) -> None:
        environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # Ctrl-C is for the parent, which may want to finish its calls.
        )
        self._calls = cast(IO[bytes], self.process.stdin)
        self._answers = cast(IO[bytes], self.process.stdout)

    def ask(self, call: bytes, seconds: float | None) -> bytes:
        started = time.monotonic()
        try:
            _write(self._calls, call)
            return _read(self._answers)
        except (EOFError, OSError):
            status = self.process.wait()
        if seconds is not None and status == 1 and time.monotonic() - started >= seconds:
            raise CapExceeded("time", f"{seconds:g} seconds")
        raise WorkerDied(f"a worker process ended with status {status} before it answered")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in (self._calls, self._answers):
            with contextlib.suppress(OSError):
                pipe.close()


def _write(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not size or len(message) < size:
        raise EOFError
    return message


# ---- The worker's end


def _serve() -> NoReturn:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # A stray print must not corrupt an answer.
    if hasattr(os, "nice"):
        os.nice(5)
    gc.set_threshold(100_000)  # The work is building large trees, which the default would scan over and over.
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    while True:
        _write(answers, _answer(calls.get()))


def _listen(calls: "queue.SimpleQueue[bytes]") -> NoReturn:
    """The pipe closes however the parent ends, even by kill -9, and then so does this process, busy or not."""
    try:
        while True:
            calls.put(_read(sys.stdin.buffer))
    finally:
        os._exit(0)


def _answer(call: bytes) -> bytes:
    try:
        fn, args, kwargs, seconds, memory_bytes = pickle.loads(call)
        with _time_cap(seconds), _memory_cap(memory_bytes):
            result = fn(*args, **kwargs)
        return pickle.dumps((result, None, ""))
    except Exception as error:
        answer = io.BytesIO()
        _ErrorPickler(answer).dump((None, error, "".join(traceback.format_tb(error.__traceback__))))
        return answer.getvalue()


class _ErrorPickler(pickle.Pickler):
    """Plain pickling calls an exception's class with its `args`, which fails if the class takes anything else."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, BaseException) and type(value).__reduce__ is BaseException.__reduce__:
            return copyreg.__newobj__, (type(value), *value.args), vars(value)  # type: ignore[attr-defined]
        return NotImplemented


@contextlib.contextmanager
def _time_cap(seconds: float | None) -> Iterator[None]:
    """This watchdog exits with status 1 and needs no interpreter lock, so it also ends one endless operation."""
    with Path(os.devnull).open("w") as nowhere:
        if seconds is not None:
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def _memory_cap(memory_bytes: int) -> Iterator[None]:
    """Lets the process grow by that much. Only Linux enforces such a limit."""
    if sys.platform != "linux":
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    cap = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize() + memory_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


if __name__ == "__main__":
    _serve()
