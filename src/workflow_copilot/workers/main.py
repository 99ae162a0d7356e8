"""The workers' program. `pool` starts it once, as a fork server that forks a worker on each request.

A request is a socket and the names of modules to import. On that socket the new worker sends its process id, and then
answers one pickled job at a time. Each job and each answer is preceded by its length. The program's arguments name
modules that it imports before any request.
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
import select
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

NUMBER_BYTES = 8
FORK_REQUEST_BYTES = 2048
"""The size to which the module names in a request for a worker are padded."""
_OBJECTS_WHEN_IDLE, _OBJECTS_IN_A_JOB = 25_000, 90_000
"""Garbage is collected after this many new objects. The difference is what a turn on 1,000 blocks makes."""
_IDLE_SECONDS = 0.02


def _run_fork_server() -> None:
    # Jobs build large trees, which the default garbage collector would scan over and over. The trees have cycles, and
    # are old when they leave the cache, so old objects must be collected as readily as young ones.
    gc.set_threshold(_OBJECTS_IN_A_JOB, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Workers that end are reaped.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # It then ends a worker at once, even inside a library.
    requests = socket.socket(fileno=sys.stdin.fileno())
    _import(sys.argv[1:])
    while True:
        modules, descriptors, _, _ = socket.recv_fds(requests, FORK_REQUEST_BYTES, 1)
        if not descriptors:  # The service has ended, perhaps by kill -9. So do all workers, busy or not.
            os.killpg(0, signal.SIGINT)  # Playwright outlives this signal, to close Chromium and delete its files.
        _import(modules.decode().split())
        with socket.socket(fileno=descriptors[0]) as service:
            if os.fork() == 0:
                os.dup2(os.open(os.devnull, os.O_RDONLY), requests.fileno())
                _run_worker(service)


def _import(modules: list[str]) -> None:
    gc.disable()  # Imports make next to no garbage.
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # Otherwise a garbage collection would copy the pages that workers share.
    gc.enable()


def _run_worker(service: socket.socket) -> NoReturn:
    try:
        os.nice(5)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        service.set_inheritable(False)  # The service sees this process end only if no other holds the socket.
        stream = service.makefile("rwb")
        stream.write(os.getpid().to_bytes(NUMBER_BYTES))
        stream.flush()
        first_size, kept_bytes = data_size(), 0
        while size := int.from_bytes(stream.read(NUMBER_BYTES)):
            answer = _run_job(stream.read(size), kept_bytes)
            stream.writelines([len(answer).to_bytes(NUMBER_BYTES), answer])
            stream.flush()
            _collect_if_idle(service)
            kept_bytes = data_size() - first_size
    finally:
        os._exit(0)


def _collect_if_idle(service: socket.socket) -> None:
    """Make the next garbage collection now, if it is nearly due and no job comes, so that no job has to stop for it."""
    new_objects, young_collections, middle_collections = gc.get_count()
    if new_objects > _OBJECTS_WHEN_IDLE and not select.select([service], [], [], _IDLE_SECONDS)[0]:
        gc.collect(2 if middle_collections else 1 if young_collections else 0)


def _run_job(job: bytes, kept_bytes: int) -> bytes:
    """Run a job and pickle its outcome. `kept_bytes` is the memory that earlier jobs have left in this process."""
    try:
        fn, args, kwargs, seconds, job_bytes, worker_bytes = pickle.loads(job)
        signal.alarm(math.ceil(seconds) + 5)  # The service stops a job at its cap, unless the service is frozen.
        room = min(job_bytes, worker_bytes - kept_bytes)
        try:
            with memory_cap(room):
                result = fn(*args, **kwargs)
        except MemoryError:
            if room < job_bytes:  # The job did not get its whole cap. The service repeats it in a fresh worker.
                os._exit(0)
            raise
        return pickle.dumps((result, None, ""))
    except Exception as error:
        answer = io.BytesIO()
        _ErrorPickler(answer).dump((None, error, "".join(traceback.format_tb(error.__traceback__))))
        return answer.getvalue()
    finally:
        signal.alarm(0)


class _ErrorPickler(pickle.Pickler):
    """Pickles exceptions so that loading skips `__init__`, whose parameters may differ from the exception's `args`."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, BaseException) and type(value).__reduce__ is BaseException.__reduce__:
            return copyreg.__newobj__, (type(value), *value.args), vars(value)  # type: ignore[attr-defined]
        return NotImplemented


def data_size(pid: int | str = "self") -> int:
    """Return the bytes of a process that count against RLIMIT_DATA, or 0 on a system that does not say."""
    if sys.platform != "linux":
        return 0
    descriptor = os.open(f"/proc/{pid}/statm", os.O_RDONLY)  # Every job pays for this, and `open` is much slower.
    try:
        return int(os.read(descriptor, 256).split()[5]) * resource.getpagesize()
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def memory_cap(memory_bytes: int | None) -> Iterator[None]:
    """Let the process grow by at most `memory_bytes` during the `with`, or lift its cap. Only Linux enforces one."""
    if sys.platform != "linux":
        yield
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    cap = hard
    if memory_bytes is not None:
        cap = data_size() + memory_bytes
        cap = cap if soft == resource.RLIM_INFINITY else min(cap, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


if __name__ == "__main__":
    _run_fork_server()
