"""The processes under measurement, and a client for them. Everything is on loopback and in a scratch folder."""

import asyncio
import contextlib
import ctypes
import itertools
import random
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.conversion import document
from benchmarks.model import INSTANT, Pace
from benchmarks.report import Size
from tests.support.postgres import Postgres
from tests.support.service import COMMAND, NOWHERE, Process, Stubs, environment
from workflow_copilot.store import open_database, organizations
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest

ORGANIZATION = "benchmark"
ORDINARY_BLOCKS = 10
LARGE_BLOCKS = 100
WARM_UP_TURNS = 5


@dataclass
class Streamed:
    """The times at which a turn's text arrived, in milliseconds after its request was sent."""

    chat_id: str = ""
    arrivals: list[float] = field(default_factory=list)

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for earlier, later in itertools.pairwise(self.arrivals)]


@dataclass
class Server:
    """A server under measurement: the service or the relay."""

    name: str
    stubs: Stubs
    process: psutil.Process
    metadata: tuple[tuple[str, str], ...] = ()

    async def turn(self, pace: Pace, streamed: Streamed | None = None, **fields: str) -> Streamed:
        """Send a message and time its text. Raises unless the whole reply arrives, with no error or retry."""
        streamed, pieces = streamed or Streamed(), []
        request = SendMessageRequest(message=pace.message, **fields)
        began = time.perf_counter()
        async for event in self.stubs.copilot.SendMessage(request, metadata=self.metadata):
            if event.HasField("text_delta"):
                streamed.arrivals.append((time.perf_counter() - began) * 1000)
                pieces.append(event.text_delta.text)
            elif event.WhichOneof("event") not in ("started", "progress", "completed") or event.progress.attempt:
                raise RuntimeError(f"A turn on {self.name} went wrong: {event}")
        if "".join(pieces) != pace.reply:
            raise RuntimeError(f"A turn on {self.name} lost text")
        streamed.chat_id = event.chat_id
        return streamed

    def cpu_ms(self) -> float:
        """Return the CPU time of all the server's threads and worker processes."""
        return sum(cpu_seconds(process.pid) for process in self._family()) * 1000

    def memory_kb(self) -> float:
        """Return the resident memory. A page that several processes share is split between them."""
        total = 0
        for process in self._family():
            with contextlib.suppress(psutil.NoSuchProcess):  # A worker that was stopped just now.
                total += process.memory_full_info().pss
        return total / 1000

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """Read a process's CPU clock. psutil counts in steps of 10 ms, which is much of one turn."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"process {pid} has no CPU clock")
    return time.clock_gettime(clock.value)


@dataclass
class Rig:
    size: Size
    databases: list[str]
    rng: random.Random
    folder: Path
    model_url: str
    postgres: Postgres | None

    def workflows(self, count: int, blocks: int = ORDINARY_BLOCKS) -> list[str]:
        """Generate new workflows, so that no cache has seen their text or their templates."""
        return [document(self.rng, blocks) for _ in range(count)]

    async def new_database(self, kind: str) -> str:
        if kind == "PostgreSQL":
            return await self.postgres.new_database()
        return f"sqlite:///{tempfile.mkdtemp(dir=self.folder)}/copilot.sqlite3"

    @contextlib.asynccontextmanager
    async def service(self, kind: str, url: str = "", command: list[str] = COMMAND) -> AsyncIterator[Server]:
        """Start the service with its default settings and an API key, on a new database unless one is given."""
        url = url or await self.new_database(kind)
        database = await open_database(url)
        key = await database.write(organizations.create_key, ORGANIZATION)
        await database.close()
        async with Process(url, self.model_url, command=command) as process:
            yield await self._warm(Server(kind, process, psutil.Process(process.child.pid), (("x-api-key", key),)))

    @contextlib.asynccontextmanager
    async def relay(self) -> AsyncIterator[Server]:
        """Start the relay. A service must have run a turn before, since the relay copies its request."""
        async with child("benchmarks.relay", self.folder / "request.json", self.model_url) as (pid, address):
            stubs = Stubs(address)
            async with stubs.channel:
                yield await self._warm(Server("relay", stubs, psutil.Process(pid)))

    async def _warm(self, server: Server) -> Server:
        """Run a few turns. The large ones put both workers to use, so that their memory counts as idle."""
        await asyncio.gather(*(server.turn(INSTANT, workflow_yaml=text) for text in self.workflows(2, LARGE_BLOCKS)))
        for text in self.workflows(WARM_UP_TURNS):
            await server.turn(INSTANT, workflow_yaml=text)
        return server


@contextlib.asynccontextmanager
async def open_rig(size: Size, databases: list[str], seed: int) -> AsyncIterator[Rig]:
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(durable=True)) if "PostgreSQL" in databases else None
        _, model_url = await stack.enter_async_context(child("benchmarks.model", folder / "request.json"))
        yield Rig(size, databases, random.Random(seed), folder, model_url, postgres)


@contextlib.asynccontextmanager
async def child(module: str, file: Path, model_url: str = NOWHERE) -> AsyncIterator[tuple[int, str]]:
    """Run a module as a child process. Gives its process id and the line that it prints when it is ready."""
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        module,
        file,
        cwd=Path(__file__).parent.parent,
        env=environment(model_url),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        if not (line := await process.stdout.readline()):
            raise RuntimeError(f"{module} did not start")
        yield process.pid, line.decode().strip()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
