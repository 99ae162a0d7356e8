"""The program that worker processes run. `pool` starts it once, as a template that forks a worker on each request.

A request is a socket and the names of modules to import. On that socket the new worker sends its process id, and then
answers one pickled job at a time. Each job and each answer is preceded by its length.
"""

import contextlib
import copyreg
import gc
import importlib
import io
import math
import os
import pickle
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

NUMBER_BYTES = 8
FORK_REQUEST_BYTES = 2048
"""The size to which the module names in a request for a worker are padded."""


def _run_template() -> None:
    # Jobs build large trees, which the default garbage collector would scan over and over. The trees have cycles, and
    # are old when they leave the cache, so old objects must be collected as readily as young ones.
    gc.set_threshold(50_000, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Workers that end are reaped.
    requests = socket.socket(fileno=sys.stdin.fileno())
    while True:
        modules, descriptors, _, _ = socket.recv_fds(requests, FORK_REQUEST_BYTES, 1)
        if not descriptors:  # The service has ended, perhaps by kill -9. So do all workers, busy or not.
            os.killpg(0, signal.SIGKILL)
        for module in modules.decode().split():
            importlib.import_module(module)
        gc.freeze()  # Otherwise a garbage collection would copy the pages that workers share.
        with socket.socket(fileno=descriptors[0]) as service:
            if os.fork() == 0:
                os.dup2(os.open(os.devnull, os.O_RDONLY), requests.fileno())
                _run_worker(service)


def _run_worker(service: socket.socket) -> NoReturn:
    try:
        os.nice(5)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        service.set_inheritable(False)  # The service sees this process end only if no other holds the socket.
        stream = service.makefile("rwb")
        stream.write(os.getpid().to_bytes(NUMBER_BYTES))
        stream.flush()
        while size := int.from_bytes(stream.read(NUMBER_BYTES)):
            answer = _answer(stream.read(size))
            stream.writelines([len(answer).to_bytes(NUMBER_BYTES), answer])
            stream.flush()
    finally:
        os._exit(0)


def _answer(job: bytes) -> bytes:
    try:
        fn, args, kwargs, seconds, memory_bytes = pickle.loads(job)
        signal.alarm(math.ceil(seconds) + 5)  # The service stops a job at its cap, unless the service is frozen.
        with _memory_cap(memory_bytes):
            result = fn(*args, **kwargs)
        return pickle.dumps((result, None, ""))
    except Exception as error:
        answer = io.BytesIO()
        _ErrorPickler(answer).dump((None, error, "".join(traceback.format_tb(error.__traceback__))))
        return answer.getvalue()
    finally:
        signal.alarm(0)


class _ErrorPickler(pickle.Pickler):
    """Pickles any exception. The default calls its class with `args`, which fails if the class takes anything else."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, BaseException) and type(value).__reduce__ is BaseException.__reduce__:
            return copyreg.__newobj__, (type(value), *value.args), vars(value)  # type: ignore[attr-defined]
        return NotImplemented


@contextlib.contextmanager
def _memory_cap(memory_bytes: int) -> Iterator[None]:
    """Let the process grow by at most `memory_bytes` during the block. Only Linux enforces such a limit."""
    if sys.platform != "linux":
        yield
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    cap = int(Path("/proc/self/statm").read_bytes().split()[5]) * resource.getpagesize() + memory_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


if __name__ == "__main__":
    _run_template()
