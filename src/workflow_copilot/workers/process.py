"""The service's end of a worker process. The other end is in `main`."""

import asyncio
import atexit
import contextlib
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence

from workflow_copilot.workers import main
from workflow_copilot.workers.main import NUMBER_BYTES, ORDER_BYTES

_INHERITED = ("PATH", "PYTHON", "LD_", "DYLD_", "SYSTEMROOT", "LANG", "LC_", "TZ", "TMP", "HOME")  # Never keys.

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class WorkerDied(Exception):
    """The process that ran a job ended without an answer. Other jobs are not affected."""


class Worker:
    """One process at a time: when that has ended, the next job starts another."""

    def __init__(self, preload: Sequence[str]) -> None:
        self.organization: str | None = None
        """Whose job it ran last."""
        self._preload = preload
        self._streams: Streams | None = None
        self._pid = 0
        self._closed = False

    @property
    def is_alive(self) -> bool:
        return self._streams is not None and not self._streams[0].at_eof()

    async def start(self) -> Streams:
        if self._streams and self.is_alive:
            return self._streams
        try:
            return await self._fork()
        except (EOFError, ConnectionError):  # The template was dying. In a moment that shows, and it is replaced.
            await asyncio.sleep(0.1)
            return await self._fork()

    async def _fork(self) -> Streams:
        if self._closed:
            raise WorkerDied("the worker processes were shut down")
        self.stop()
        self._streams = reader, writer = await asyncio.open_unix_connection(sock=_template.fork(self._preload))
        self._pid = int.from_bytes(await reader.readexactly(NUMBER_BYTES))
        return reader, writer

    async def ask(self, job: bytes, seconds: float) -> bytes:
        """Raises TimeoutError, after which the worker must be stopped."""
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
        if self._pid and self.is_alive:  # Or the number may be another process's by now.
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        if self._streams:
            self._streams[1].transport.abort()
        self._streams, self._pid = None, 0

    def close(self) -> None:
        self._closed = True
        self.stop()


class _Template:
    """A fresh interpreter that imports what jobs need, once. Workers are forked from it, in milliseconds."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        atexit.register(self._stop)

    def fork(self, preload: Sequence[str]) -> socket.socket:
        """A socket to a new worker. It reads as closed if the template died just now."""
        if self._running is None or self._running[0].poll() is not None:
            self._stop()
            self._running = _start_template()
        ours, theirs = socket.socketpair()
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(self._running[1], [" ".join(preload).encode().ljust(ORDER_BYTES)], [theirs.fileno()])
        return ours

    def _stop(self) -> None:
        if self._running:
            process, orders = self._running
            orders.close()
            process.wait()


def _start_template() -> tuple[subprocess.Popen[bytes], socket.socket]:
    environment = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", main.__name__],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={**environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            process_group=0,  # Ctrl-C is for the service, which may want to finish its calls.
        )
    return process, ours


_template = _Template()
