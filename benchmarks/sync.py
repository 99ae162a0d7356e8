"""Syncing a whole account's runs from a scripted Skyvern, which is in a process of its own and answers at once.

`sync-scale` asks whether a run costs more in a large store. Two services each sync an account for the first time: one
of 10,000 runs of 200 workflows, and one of a twentieth of both. The runs have two blocks, a tenth of them fail, and
they are spread over six days. The two then take turns to sync 100 new runs of ten workflows. Memory is that of a
service and its workers, read twice a second during its first sync.

`sync-data` asks what the check of a run's data costs. Three services take turns to sync 100 completed runs, each with
a table of about 24 rows and its page. The reference is `unchecked`, and the third starts with 3,000 earlier runs.

In both, a figure is from the round whose ratio is the median, so a change in the machine's speed cancels out.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import httpx2

from benchmarks.model import Pace
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import ORGANIZATION, Rig, Server
from benchmarks.skyvern import scripted_skyvern
from tests.support.runs import verdict
from tests.support.service import COMMAND, Process, Stubs
from tests.support.skyvern import KEY
from workflow_copilot.store import open_database, organizations
from workflow_copilot.testing import ScriptedModel
from workflow_copilot.v1.activity_pb2 import ListIncidentsRequest, SyncRunsRequest
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest

LARGER = 20
FLAT = 1.2
FIRST_SYNC = 1.6
"""The first sync cannot take turns with another, so it needs room for a change in the machine's speed."""
UNHINDERED = 1.1
CHECKED = 2.1
"""The check profiles each value, and then compares and learns each field. The ratio is about 1.6, and noisy."""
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
async def _connected(rig: Rig, kind: str, command: list[str] = COMMAND) -> AsyncIterator[tuple[Server, _Account]]:
    """Start a service and its Skyvern. Runs are not explained by the model, since the rig's only plays turns."""
    url = await rig.new_database(kind)
    async with scripted_skyvern(rig.folder) as skyvern:
        database = await open_database(url)
        settings = {"skyvern_url": str(skyvern.base_url), "skyvern_key": KEY, "activity_status": False}
        await database.write(organizations.update, ORGANIZATION, **settings)
        await database.close()
        async with rig.service(kind, url, command) as server:
            yield server, _Account(skyvern, server.stubs, server.metadata)


Cost = dict[str, float]
"""The milliseconds of time and of CPU for each run of a sync."""


async def sync_scale(rig: Rig) -> AsyncIterator[Finding]:
    """Time and CPU to sync a run into a large store, beside a small one; memory; the requests of an idle poll"""
    workflows, runs = rig.size.synced_workflows, rig.size.synced_runs
    few_workflows, few_runs = max(workflows // LARGER, 1), max(runs // LARGER, 1)
    more = {"workflows": few_workflows, "runs": _runs_a_round(rig), "fail_every": FAIL_EVERY}
    for kind in rig.databases:
        async with _connected(rig, kind) as small, _connected(rig, kind) as large:
            progress(f"{kind}: syncing {runs:,} runs of {workflows:,} workflows")
            _, small_mb = await _first_sync(*small, few_workflows, few_runs)
            first, large_mb = await _first_sync(*large, workflows, runs)
            await _analyze(rig, kind)
            rounds = [
                [await _sync_new(*side, "/more", more) for side in (large, small)] for _ in range(2 * rig.size.rounds)
            ]
            _, account = large
            await account.requests()
            await account.sync(0)
            idle_requests = await account.requests()
        what, whose = f"{kind}, {runs:,} runs stored", f"that with {few_runs:,}"
        for name in ("time", "CPU"):
            yield at_most(FLAT, f"{what}, {name} to sync a run", *_median_round(rounds, name), whose)
        later = median(cost["CPU"] for cost, _ in rounds)
        yield at_most(FIRST_SYNC, f"{what}, CPU for each in the first sync", first["CPU"], later, "that in a later one")
        yield at_most(FLAT, f"{what}, peak memory of the first sync", large_mb, small_mb, whose, "MB")
        yield f"{what}, requests of an idle poll: {idle_requests} (target 1)", idle_requests == 1


async def _first_sync(server: Server, account: _Account, workflows: int, runs: int) -> tuple[Cost, float]:
    """Import and sync a new account. Returns the cost, and the peak memory in MB."""
    await account.fill(workflows, runs)
    syncing, peak = asyncio.create_task(_timed_sync(server, account, runs)), 0.0
    while not syncing.done():
        await asyncio.wait([syncing], timeout=0.5)
        peak = max(peak, server.memory_kb())
    return syncing.result(), peak / 1000


async def data_checks(rig: Rig) -> AsyncIterator[Finding]:
    """Time and CPU to sync a run, beside that with no check of its data, and after a long history beside a short one"""
    runs = _runs_a_round(rig)
    history, tables = max(rig.size.synced_runs * 3 // 10, runs), {"runs": runs}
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
                    await _sync_new(server, account, "/tables", tables)
            await _analyze(rig, kind)
            rounds = [
                [await _sync_new(*side, "/tables", tables) for side in (old, young, unchecked)]
                for _ in range(rig.size.rounds)
            ]
        for name in ("time", "CPU"):
            checked, long = (_median_round([costs[at : at + 2] for costs in rounds], name) for at in (1, 0))
            yield at_most(CHECKED, f"{kind}, {name} to sync a run", *checked, "that with no check of its data")
            yield at_most(FLAT, f"{kind}, {name} after {history:,} runs", *long, f"that after {runs:,}")


async def _analyze(rig: Rig, kind: str) -> None:
    """Gather PostgreSQL's statistics, as autovacuum does within a minute, so that its timing decides no figure.

    With none, PostgreSQL may check a foreign key to a run by reading an index of all the organization's runs.
    """
    if kind == "PostgreSQL":
        await rig.postgres.execute("ANALYZE")


def _runs_a_round(rig: Rig) -> int:
    return max(rig.size.synced_runs // 100, 12)


async def _sync_new(server: Server, account: _Account, route: str, sizes: dict[str, int]) -> Cost:
    """Have Skyvern make new runs, and sync them."""
    await account.skyvern.post(route, json=sizes)
    return await _timed_sync(server, account, sizes["runs"])


async def _timed_sync(server: Server, account: _Account, runs: int) -> Cost:
    began, cpu_before = time.perf_counter(), server.cpu_ms()
    await account.sync(runs)
    return {"time": (time.perf_counter() - began) * 1000 / runs, "CPU": (server.cpu_ms() - cpu_before) / runs}


def _median_round(rounds: Sequence[Sequence[Cost]], name: str) -> tuple[float, float]:
    """Return the two figures of the round whose ratio is the median."""
    pairs = sorted(((ours[name], theirs[name]) for ours, theirs in rounds), key=lambda pair: pair[0] / pair[1])
    return pairs[len(pairs) // 2]


async def one_cause(rig: Rig) -> AsyncIterator[Finding]:
    """Incidents and model calls for many failures of one cause"""
    failures = rig.size.failures
    async with scripted_skyvern(rig.folder) as skyvern, ScriptedModel() as model:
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
