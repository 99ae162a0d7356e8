"""Whether a noisy organization holds up a calm one, with the default settings.

The calm turn has a new workflow of 80 blocks, and a model that answers at once. Turns are a tenth of a second apart.
Each load in `noise` has 2 seconds to arrive, and turns are then timed for 4. Five quiet turns come before each load,
and the quiet median is that of all of them. Loads that leave the store alone run on the first database only. Memory is
that of the service and its workers, read between turns.

A worker's garbage collection can hold one turn up for about 100 ms, or five to ten quiet turns, whatever the load.
Collecting in smaller steps shortens that, but slows replay. The target for the worst turn leaves room for it.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.model import INSTANT
from benchmarks.noise import LOADS, WITHOUT_THE_STORE
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import Rig, Server, child
from workflow_copilot.store import open_database, organizations

BLOCKS = 80
MEDIAN_TARGET = 3.5
WORST_TARGET = 15
QUIET_TURNS = 5
MEMORY_CAP_MB = 1000
PAUSE_SECONDS = 0.1
EXPECTED_ENDS = {"OK", "OVER_SHARE", "LIMIT_EXCEEDED", "DEADLINE_EXCEEDED"}


async def neighbours(rig: Rig) -> AsyncIterator[Finding]:
    """A calm organization's turn, and the service's memory, beside each of many noisy loads"""
    for kind in rig.databases:
        url = await rig.new_database(kind)
        database = await open_database(url)
        keys = [await database.write(organizations.create_key, name) for name in ("noisy", "noisy too")]
        await database.close()
        loads = [load for load in LOADS if kind == rig.databases[0] or load not in WITHOUT_THE_STORE]
        quiet, beside, memory_kb = [], {}, []
        async with rig.service(kind, url) as service:
            for load in loads[: rig.size.noisy_loads]:
                progress(f"{kind}: {load}")
                quiet += [await _turn_ms(rig, service) for _ in range(min(QUIET_TURNS, rig.size.rounds))]
                order = rig.folder / f"{load}.json"
                order.write_text(json.dumps({"address": service.stubs.address, "keys": keys, "load": load}))
                async with child("benchmarks.noise", order):
                    await asyncio.sleep(rig.size.noisy_seconds / 2)  # For its calls to arrive.
                    times, until = [], time.monotonic() + rig.size.noisy_seconds
                    while time.monotonic() < until:
                        times.append(await _turn_ms(rig, service))
                        memory_kb.append(service.memory_kb())  # During a turn, this would hold up its clock.
                ended = json.loads(order.with_suffix(".ended").read_text())
                if not ended.keys() <= EXPECTED_ENDS:
                    raise RuntimeError(f"The load {load} went wrong: {ended}")
                beside[f"{kind}, {load.replace('_', ' ')}"] = ended, times
        for what, (ended, times) in beside.items():
            yield at_most(MEDIAN_TARGET, f"{what} {ended}, median", median(times), median(quiet), "the quiet one")
            yield at_most(WORST_TARGET, f"{what}, worst of {len(times)}", max(times), median(quiet), "the quiet median")
        line = f"{kind}, memory at its peak: {max(memory_kb) / 1000:.0f} MB (target at most {MEMORY_CAP_MB:,} MB)"
        yield line, max(memory_kb) <= MEMORY_CAP_MB * 1000


async def _turn_ms(rig: Rig, service: Server) -> float:
    (text,) = rig.workflows(1, BLOCKS)
    await asyncio.sleep(PAUSE_SECONDS)
    began = time.perf_counter()
    await service.turn(INSTANT, workflow_yaml=text)
    return (time.perf_counter() - began) * 1000
