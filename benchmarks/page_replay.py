"""Replaying code on a run's recorded pages, beside real Skyvern running the same code on the real site."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks.report import Finding, progress
from benchmarks.rig import Rig
from conformance.page_replay import offline, recording, sites
from conformance.page_replay.__main__ import record, skyvern
from conformance.page_replay.flows import FLOWS, Flow
from conformance.page_replay.recording import Recording
from conformance.page_replay.variants import variants_of
from conformance.skyvern_server import SkyvernServer
from workflow_copilot.v1.replay_pb2 import ReplayVerdict

TARGETS = {"django": 15, "roundup_list": None}
"""How many times as fast each flow must be. The first has five pages. The second reads tables, in many more calls."""


def _seconds_in_skyvern(server: SkyvernServer, flow: Flow, code: str, rounds: int) -> float:
    """Time the code by Skyvern's own clock, with its browser already started. The first run warms Skyvern up."""
    skyvern_id = recording.create(server, flow.document_with(code))
    times = []
    with sites.running(flow.app) as site:
        for _ in range(rounds + 1):
            site.reset()
            run = recording.run(server, skyvern_id, flow.parameters(site.url, 0))
            times.append(datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["started_at"]))
    return median(took.total_seconds() for took in times[1:])


async def _seconds_of_replays(flow: Flow, recorded: Recording, code: str, rounds: int) -> list[float]:
    times = []
    async with offline.replayer(flow, recorded) as replayer:
        for number in range(rounds + 1):
            began = time.perf_counter()
            run = await replayer.replay(f"edit = {number}\n{code}")  # The service remembers a verdict on the same code.
            times.append(time.perf_counter() - began)
            if run.verdict != ReplayVerdict.REPLAY_VERDICT_SAME:
                raise RuntimeError(f"The code of {flow.name} did not come out as SAME: {run}")
    return times


async def page_replay(rig: Rig) -> AsyncIterator[Finding]:
    """Replaying code on recorded pages, beside Skyvern running it (the first run installs it, about 1 GB)"""
    with tempfile.TemporaryDirectory() as folder, skyvern() as server:
        for name, target in TARGETS.items():
            progress(name)
            flow, code = FLOWS[name], variants_of(FLOWS[name])[0].code
            await asyncio.to_thread(record, server, flow, Path(folder))
            theirs = await asyncio.to_thread(_seconds_in_skyvern, server, flow, code, rig.size.burst_rounds)
            first, *warm = await _seconds_of_replays(flow, Recording.of(flow, 0, Path(folder)), code, rig.size.rounds)
            ratio, goal = theirs / median(warm), f"target at least {target}" if target else "no target"
            figures = f"{median(warm):.2f} against {theirs:.1f} s; the first, which starts Chromium, {first:.1f} s"
            yield f"{name}: {ratio:.1f} times as fast as Skyvern ({figures}; {goal})", ratio >= (target or 0)
