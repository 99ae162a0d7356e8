"""The resident memory of the service and its two workers, with shared pages counted once.

`open-turns` has 1,000 turns stream at once, each for 40 seconds. `many-turns` sends 4,000 turns from 20 clients, with
new workflows of 3 blocks, and allows 5% of growth over the second half. Run no other copy of the service beside these
rows: the two would split the pages of their libraries, and each would seem about 10 MB smaller.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterator

from benchmarks.conversion import document
from benchmarks.model import INSTANT, Pace
from benchmarks.report import Finding, progress
from benchmarks.rig import Rig, Server, Streamed

KB_PER_OPEN_TURN = 300
SLOW_DELTAS = 20
FLAT = 1.05
SMALL_BLOCKS = 3
CLIENTS = 20
STAGES = 10


async def open_turns(rig: Rig) -> AsyncIterator[Finding]:
    """Memory for each open turn, with the model slowed so that the last turn opens before the first ends"""
    count, pace = rig.size.open_turns, Pace(SLOW_DELTAS, interval=rig.size.open_seconds / SLOW_DELTAS)
    for kind in rig.databases:
        workflows, streams = rig.workflows(count), [Streamed() for _ in range(count)]
        async with rig.service(kind) as service:
            idle = peak = service.memory_kb()
            turns = [
                asyncio.create_task(service.turn(pace, streamed, workflow_yaml=text))
                for streamed, text in zip(streams, workflows, strict=True)
            ]
            most_streaming = 0
            for tick in itertools.count():
                _, unfinished = await asyncio.wait(turns, timeout=0.25)
                if not unfinished:
                    break
                streaming = sum(bool(streamed.arrivals) for streamed in streams) - (count - len(unfinished))
                peak, most_streaming = max(peak, service.memory_kb()), max(most_streaming, streaming)
                if tick % 40 == 0:
                    progress(f"{kind}: {streaming:,} turns are streaming, in {peak / 1000:.0f} MB")
        errors, each = sum(turn.exception() is not None for turn in turns), (peak - idle) / count
        figures = f"{peak / 1000:.0f} MB at the peak, {idle / 1000:.0f} MB idle; target at most {KB_PER_OPEN_TURN} KB"
        line = f"{kind}, {most_streaming:,} of {count:,} turns streaming at once: {errors} errors, {each:.0f} KB each"
        yield f"{line} ({figures})", most_streaming == count and not errors and each <= KB_PER_OPEN_TURN


async def many_turns(rig: Rig) -> AsyncIterator[Finding]:
    """Memory over many turns, with a model that answers at once"""
    # One at a time: two services would split their libraries' pages, and one would seem to grow when the other ended.
    for kind in rig.databases:
        yield await _growth(rig, kind)


async def _growth(rig: Rig, kind: str) -> Finding:
    count, readings = rig.size.many_turns, []
    async with rig.service(kind) as service:
        for stage in range(1, STAGES + 1):
            workflows = (document(rig.rng, SMALL_BLOCKS) for _ in range(count // STAGES))
            await asyncio.gather(*(_send_each(service, workflows) for _ in range(CLIENTS)))
            readings.append(service.memory_kb() / 1000)
            progress(f"{kind}: {readings[-1]:.1f} MB after {stage * count // STAGES:,} turns")
    filled, last = readings[STAGES // 2 - 1], readings[-1]  # The first half fills the bounded caches.
    line = f"{kind}, memory after {count:,} turns: {last / filled:.3f} times that after {count // 2:,}"
    figures = " ".join(f"{reading:.0f}" for reading in readings)
    return f"{line} (MB after each tenth: {figures}; target at most {FLAT})", last <= FLAT * filled


async def _send_each(service: Server, workflows: Iterator[str]) -> None:
    for text in workflows:
        await service.turn(INSTANT, workflow_yaml=text)
