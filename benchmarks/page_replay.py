"""Replaying code on a run's recorded pages, beside real Skyvern running the same code on the real site.

The site is Django's admin, where the code signs in, searches and reads, on five pages. Skyvern records a model-driven
run, and then runs the code that replaces it. Its time is by its own clock, with its browser already started, and is the
median of 3 runs after a first. The replay is `ReplayRuns` on that one run, at the client, and is the median of 9 calls.
Each has new code, so no verdict is remembered. A first replay, which fetches the pages and starts Chromium, is shown
apart. Three quarters of a replay's CPU are Chromium's, which lays out and paints each page.
"""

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

TARGET = 12
"""A replay is about 15 times as fast. The rest is room for noise, since the two sides cannot take turns."""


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
    flow = FLOWS["django"]
    code = variants_of(flow)[0].code
    with tempfile.TemporaryDirectory() as folder:
        progress("recording a run on Skyvern")
        with skyvern() as server:
            await asyncio.to_thread(record, server, flow, Path(folder))
            theirs = await asyncio.to_thread(_seconds_in_skyvern, server, flow, code, rig.size.burst_rounds)
        first, *warm = await _seconds_of_replays(flow, Recording.of(flow, 0, Path(folder)), code, rig.size.rounds)
    ratio = theirs / median(warm)
    figures = f"{median(warm):.2f} against {theirs:.1f} s; the first, which starts Chromium, {first:.1f} s"
    yield f"five pages: {ratio:.1f} times as fast as Skyvern ({figures}; target at least {TARGET})", ratio >= TARGET
