"""Syncing a whole account's runs from a scripted Skyvern."""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from statistics import median

import httpx2

from benchmarks.model import Pace
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import ORGANIZATION, Rig, Server, child
from tests.support.runs import verdict
from tests.support.service import COMMAND, Process, Stubs
from tests.support.skyvern import KEY
from workflow_copilot.store import open_database, organizations
from workflow_copilot.testing import ScriptedModel
from workflow_copilot.v1.activity_pb2 import ListIncidentsRequest, SyncRunsRequest
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest

LARGER = 10
LINEAR = 1.2
FLAT = 1.2
UNHINDERED = 1.1
CHECKED = 1.2
FAIL_EVERY = 10
UNCHECKED = [sys.executable, "-m", "benchmarks.unchecked"]


@dataclass
class _Account:
    skyvern: httpx2.AsyncClient
    service: Stubs
    metadata: tuple[tuple[str, str], ...] = ()

    async def fill(self, workflows: int, runs: int, fail_every: int = FAIL_EVERY) -> None:
        sizes = {"workflows": workflows, "runs": runs, "fail_every": fail_every}
        for skyvern_id in (await self.skyvern.post("/fill", json=sizes)).json():
            request = ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
            await self.service.workflows.ImportWorkflow(request, metadata=self.metadata)

    async def sync(self, expected: int, explain: bool = False) -> None:
        report = await self.service.activity.SyncRuns(SyncRunsRequest(explain=explain), metadata=self.metadata)
        if report.run_count != expected or report.problems:
            raise RuntimeError(f"A sync of {expected} runs went wrong: {report}")

    async def requests(self) -> int:
        return (await self.skyvern.post("/count")).json()


@contextlib.asynccontextmanager
async def _skyvern(rig: Rig) -> AsyncIterator[httpx2.AsyncClient]:
    async with (
        child("benchmarks.skyvern", rig.folder) as (_, url),
        httpx2.AsyncClient(base_url=url, timeout=None, trust_env=False) as client,
    ):
        yield client


@contextlib.asynccontextmanager
async def _connected(rig: Rig, kind: str, command: list[str] = COMMAND) -> AsyncIterator[tuple[Server, _Account]]:
    """Start a service and its Skyvern. Runs are not explained by the model, since the rig's only plays turns."""
    url = await rig.new_database(kind)
    async with _skyvern(rig) as skyvern:
        database = await open_database(url)
        settings = {"skyvern_url": str(skyvern.base_url), "skyvern_key": KEY, "activity_status": False}
        await database.write(organizations.update, ORGANIZATION, **settings)
        await database.close()
        async with rig.service(kind, url, command) as server:
            yield server, _Account(skyvern, server.stubs, server.metadata)


async def sync_scale(rig: Rig) -> AsyncIterator[Finding]:
    """Time and memory of an account's first sync, and of one ten times as large; the requests of an idle poll"""
    for kind in rig.databases:
        workflows, runs = rig.size.synced_workflows, rig.size.synced_runs
        small, large = [await _first_sync(rig, kind, workflows * times, runs * times) for times in (1, LARGER)]
        what, whose = f"{kind}, {runs * LARGER:,} runs of {workflows * LARGER:,} workflows", "that of a tenth as many"
        yield at_most(LINEAR, f"{what}, time for each run", large.ms, small.ms, whose)
        yield at_most(LINEAR, f"{what}, CPU for each run", large.cpu_ms, small.cpu_ms, whose)
        yield at_most(FLAT, f"{what}, peak memory", large.peak_mb, small.peak_mb, whose, "MB")
        yield f"{what}, requests of an idle poll: {large.idle_requests} (target 1)", large.idle_requests == 1


@dataclass
class _Measured:
    ms: float
    cpu_ms: float
    peak_mb: float
    idle_requests: int


async def _first_sync(rig: Rig, kind: str, workflows: int, runs: int) -> _Measured:
    async with _connected(rig, kind) as (server, account):
        progress(f"{kind}: importing {workflows:,} workflows")
        await account.fill(workflows, runs)
        progress(f"{kind}: syncing {runs:,} runs")
        began, cpu_before, peak = time.perf_counter(), server.cpu_ms(), server.memory_kb()
        syncing = asyncio.create_task(account.sync(runs))
        while not syncing.done():
            await asyncio.wait([syncing], timeout=0.5)
            peak = max(peak, server.memory_kb())
        ms, cpu_ms = (time.perf_counter() - began) * 1000, server.cpu_ms() - cpu_before
        await syncing
        await account.requests()
        await account.sync(0)
        return _Measured(ms / runs, cpu_ms / runs, peak / 1000, await account.requests())


async def data_checks(rig: Rig) -> AsyncIterator[Finding]:
    """Time and CPU to sync a run, beside that with no check of its data, and after a long history beside a short one"""
    runs = max(rig.size.synced_runs // 100, 12)
    history = max(rig.size.synced_runs * 3 // 10, runs)
    for kind in rig.databases:
        async with (
            _connected(rig, kind, UNCHECKED) as unchecked,
            _connected(rig, kind) as young,
            _connected(rig, kind) as old,
        ):
            progress(f"{kind}: syncing a history of {history:,} runs")
            for (server, account), earlier in ((unchecked, runs), (young, runs), (old, history)):
                await account.fill(1, 0)
                for _ in range(earlier // runs):
                    await _sync_tables(server, account, runs)
            rounds = [
                [await _sync_tables(*side, runs) for side in (unchecked, young, old)] for _ in range(rig.size.rounds)
            ]
        for name in ("time", "CPU"):
            without, short, long = (median(costs[name] for costs in side) for side in zip(*rounds, strict=True))
            yield at_most(CHECKED, f"{kind}, {name} to sync a run", short, without, "that with no check of its data")
            yield at_most(FLAT, f"{kind}, {name} after {history:,} runs", long, short, f"that after {runs:,}")


async def _sync_tables(server: Server, account: _Account, runs: int) -> dict[str, float]:
    """Sync new runs that have read tables, and return the milliseconds for each."""
    await account.skyvern.post("/tables", json={"runs": runs})
    began, cpu_before = time.perf_counter(), server.cpu_ms()
    await account.sync(runs)
    return {"time": (time.perf_counter() - began) * 1000 / runs, "CPU": (server.cpu_ms() - cpu_before) / runs}


async def one_cause(rig: Rig) -> AsyncIterator[Finding]:
    """Incidents and model calls for many failures of one cause"""
    failures = rig.size.failures
    async with _skyvern(rig) as skyvern, ScriptedModel() as model:
        model.play(verdict(), verdict())
        database, url = await rig.new_database(rig.databases[0]), str(skyvern.base_url)
        async with Process(database, model.url, {"SKYVERN_API_KEY": KEY}, skyvern_url=url) as service:
            account = _Account(skyvern, service)
            await account.fill(1, failures, fail_every=1)
            await account.sync(failures, explain=True)
            listed = await service.activity.ListIncidents(ListIncidentsRequest())
    counts, calls = [incident.run_count for incident in listed.incidents], len(model.requests)
    line = f"{failures:,} failures: incidents {len(counts)}, model calls {calls} (target 1 and at most 1)"
    yield line, counts == [failures] and calls <= 1


async def turns_during_sync(rig: Rig) -> AsyncIterator[Finding]:
    """Time to first text while the same replica syncs, beside that with no sync"""
    for kind in rig.databases:
        async with _connected(rig, kind) as (server, account):
            await account.fill(rig.size.synced_workflows, rig.size.synced_runs)
            texts = iter(rig.workflows(4 * rig.size.rounds + 1))

            async def first_text(server: Server = server, texts: Iterator[str] = texts) -> float:
                return (await server.turn(Pace(deltas=1), workflow_yaml=next(texts))).arrivals[0]

            alone = [await first_text() for _ in range(2 * rig.size.rounds)]
            syncing = asyncio.create_task(account.sync(rig.size.synced_runs))
            during = [await first_text()]
            while not syncing.done() and len(during) < len(alone):
                during.append(await first_text())
            syncing.cancel()
            await asyncio.gather(syncing, return_exceptions=True)
        what = f"{kind}, median time to first text of {len(during)} turns during a sync"
        yield at_most(UNHINDERED, what, median(during), median(alone), "that with no sync")
