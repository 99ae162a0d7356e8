"""Whether a noisy organization holds up a calm one. Each load has a quiet spell just before it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.model import INSTANT
from benchmarks.noise import LOADS
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import Rig, Server, child
from workflow_copilot.store import open_database, organizations

BLOCKS = 80
MEDIAN_TARGET = 3
WORST_TARGET = 10
MEMORY_CAP_MB = 1000
PAUSE_SECONDS = 0.1
EXPECTED_ENDS = {"OK", "OVER_SHARE", "LIMIT_EXCEEDED", "DEADLINE_EXCEEDED"}


async def neighbours(rig: Rig) -> AsyncIterator[Finding]:
    """A calm organization's turn, and the service's memory, beside each of many noisy loads"""
    for kind in rig.databases:
        url, peak_kb = await rig.new_database(kind), 0.0
        database = await open_database(url)
        keys = [await database.write(organizations.create_key, name) for name in ("noisy", "noisy too")]
        await database.close()
        async with rig.service(kind, url) as service:
            for load in LOADS[: rig.size.noisy_loads]:
                progress(f"{kind}: {load}")
                quiet = median([await _turn_ms(rig, service) for _ in range(rig.size.rounds)])
                order = rig.folder / f"{load}.json"
                order.write_text(json.dumps({"address": service.stubs.address, "keys": keys, "load": load}))
                async with child("benchmarks.noise", order):
                    await asyncio.sleep(rig.size.noisy_seconds / 4)  # For its calls to arrive.
                    timing = asyncio.create_task(_keep_timing(rig, service))
                    while not timing.done():
                        peak_kb = max(peak_kb, service.memory_kb())
                        await asyncio.wait([timing], timeout=0.2)
                ended = json.loads(order.with_suffix(".ended").read_text())
                if not ended.keys() <= EXPECTED_ENDS:
                    raise RuntimeError(f"The load {load} went wrong: {ended}")
                what, noisy = f"{kind}, {load.replace('_', ' ')}", timing.result()
                yield at_most(MEDIAN_TARGET, f"{what} {ended}, median", median(noisy), quiet, "the quiet one")
                yield at_most(WORST_TARGET, f"{what}, worst of {len(noisy)}", max(noisy), quiet, "the quiet median")
        line = f"{kind}, memory at its peak: {peak_kb / 1000:.0f} MB (target at most {MEMORY_CAP_MB:,} MB)"
        yield line, peak_kb <= MEMORY_CAP_MB * 1000


async def _keep_timing(rig: Rig, service: Server) -> list[float]:
    times, until = [], time.monotonic() + rig.size.noisy_seconds
    while time.monotonic() < until:
        times.append(await _turn_ms(rig, service))
    return times


async def _turn_ms(rig: Rig, service: Server) -> float:
    (text,) = rig.workflows(1, BLOCKS)
    await asyncio.sleep(PAUSE_SECONDS)
    began = time.perf_counter()
    await service.turn(INSTANT, workflow_yaml=text)
    return (time.perf_counter() - began) * 1000
