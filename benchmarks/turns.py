"""Time to first text and CPU per turn, beside the bare relay's. The servers take turns, on the same workflows.

The model answers after 200 ms, and then sends 200 deltas at 50 a second. It calls no tool. Each turn starts a chat with
a newly generated workflow of 10 blocks, 100 or 1,000, which the service masks and checks before it calls the model.
The service is `workflow-copilot serve` with its defaults and an API key, and flushes every commit to disk. CPU counts
its threads and worker processes, but not PostgreSQL's server.

One client gets 9 rounds, and 27 on the larger workflows. The 200 clients send at one instant, for 3 rounds. Times are
medians over the rounds.

Three savings help to pay for the service's work, and a relay could copy them all. The service merges deltas for 60 ms
after the first, takes the SDK's events as plain JSON, and reads each stream less often when more than 25 are open.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from statistics import mean, median

from benchmarks.model import Pace
from benchmarks.report import Finding, at_most, percentile_99, progress
from benchmarks.rig import LARGE_BLOCKS, ORDINARY_BLOCKS, Rig, Server

FIRST_TEXT_TARGETS = {ORDINARY_BLOCKS: 1.1, LARGE_BLOCKS: 1.15, 1000: 2.1}
"""The model's 200 ms are fixed, but the check before them follows the machine's speed, which may vary by a third."""


@dataclass
class _Rounds:
    first_text_ms: list[float] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)


async def one_client(rig: Rig) -> AsyncIterator[Finding]:
    """Time to first text and CPU per turn, with one client"""
    async with _servers(rig) as servers:
        results = await _compare(rig, servers, Pace(rig.size.deltas), rig.size.rounds, 1, median)
        large = await _compare(rig, servers, Pace(deltas=1), 3 * rig.size.rounds, 1, median, LARGE_BLOCKS)
    for finding in _findings(results, "median time to first text", FIRST_TEXT_TARGETS[ORDINARY_BLOCKS]):
        yield finding
    for name in rig.databases:
        ours, relay = (median(large[server].first_text_ms) for server in (name, "relay"))
        what = f"{name}, first text at {LARGE_BLOCKS} blocks"
        yield at_most(FIRST_TEXT_TARGETS[LARGE_BLOCKS], what, ours, relay, "the relay's")


async def huge_workflow(rig: Rig) -> AsyncIterator[Finding]:
    """Time to first text on a workflow of 1,000 blocks"""
    async with _servers(rig) as servers:
        results = await _compare(rig, servers, Pace(deltas=1), 3 * rig.size.rounds, 1, median, 1000)
    for name in rig.databases:
        ours, relay = (median(results[server].first_text_ms) for server in (name, "relay"))
        yield at_most(FIRST_TEXT_TARGETS[1000], f"{name}, first text at 1,000 blocks", ours, relay, "the relay's")


async def many_clients(rig: Rig) -> AsyncIterator[Finding]:
    """Time to first text and CPU per turn, with many turns sent at one instant"""
    size = rig.size
    async with _servers(rig) as servers:
        results = await _compare(rig, servers, Pace(size.deltas), size.burst_rounds, size.at_once, percentile_99)
    for finding in _findings(results, f"{size.at_once} at once, 99th percentile of time to first text", 1.5):
        yield finding


@contextlib.asynccontextmanager
async def _servers(rig: Rig) -> AsyncIterator[list[Server]]:
    async with contextlib.AsyncExitStack() as stack:
        services = [await stack.enter_async_context(rig.service(kind)) for kind in rig.databases]
        yield [*services, await stack.enter_async_context(rig.relay())]


async def _compare(
    rig: Rig,
    servers: list[Server],
    pace: Pace,
    rounds: int,
    at_once: int,
    summary: Callable[[list[float]], float],
    blocks: int = ORDINARY_BLOCKS,
) -> dict[str, _Rounds]:
    results = {server.name: _Rounds() for server in servers}
    for number in range(1, rounds + 1):
        workflows = rig.workflows(at_once, blocks)
        for server in rig.rng.sample(servers, len(servers)):
            before = server.cpu_ms()
            turns = await asyncio.gather(*(server.turn(pace, workflow_yaml=text) for text in workflows))
            cpu, first_text = (server.cpu_ms() - before) / at_once, summary([turn.arrivals[0] for turn in turns])
            results[server.name].cpu_ms.append(cpu)
            results[server.name].first_text_ms.append(first_text)
            progress(f"round {number} of {rounds}, {server.name}: {first_text:.0f} ms, {cpu:.1f} ms of CPU")
    return results


def _findings(results: dict[str, _Rounds], what: str, target: float) -> list[Finding]:
    relay, findings = results.pop("relay"), []
    for name, ours in results.items():
        first_text = median(ours.first_text_ms), median(relay.first_text_ms)
        findings.append(at_most(target, f"{name}, {what}", *first_text, "the relay's"))
        findings.append(at_most(1.7, f"{name}, CPU per turn", mean(ours.cpu_ms), mean(relay.cpu_ms), "the relay's"))
    return findings
