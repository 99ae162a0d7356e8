"""Times every command and every RPC, on a small and on a large input, and prints one table.

The inputs are generated from the seed, in `scene`. Each is an organization of its own, on SQLite, with a scripted
Skyvern and a model that answers at once. A command is timed from its start to its exit, with no server. An RPC is timed
at the client, on a service that was started after the inputs were stored, so no cache has seen them. Every call must
succeed, and its answer must show that it did the work.

A command's time is given as a ratio to a `check` of 10 blocks. Most RPCs take a thousandth of that, so theirs is given
as a ratio to the same check as an RPC, which is a ConvertYaml of 10 blocks. Both references are medians of calls that
are spread among the lines. An RPC's small time is the median over three organizations, and every other time is of one
call. So a line's limits are two or three times what it takes, and leave the quickest RPCs room for a slow write.
They catch a call that has become much slower, and the other rows guard the finer targets. Deleting an organization
includes a wait of one second, in which other replicas notice it.
"""

import contextlib
import dataclasses
import gc
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.calls import commands, rpcs
from benchmarks.calls.scene import LARGE, Model, Scale, Scene
from benchmarks.report import QUICK, Finding, progress
from benchmarks.rig import Rig
from tests.support.admin import SECRET
from tests.support.service import Process, environment
from tests.support.skyvern import FakeSkyvern
from workflow_copilot.testing import ScriptedModel

Line = commands.Command | rpcs.Rpc

SMALL_SCENES = 3
LINES_PER_REFERENCE = 4


async def calls(rig: Rig) -> AsyncIterator[Finding]:
    """Every command and every RPC, on a small and on a large input"""
    scales = [Scale()] * 2 if rig.size is QUICK else [*[Scale()] * SMALL_SCENES, LARGE]
    async with _filled(rig, scales) as (service, (*small, large)):
        for finding in await _table("command", commands.LINES, small[:1], large):
            yield finding
        await service.start()
        for finding in await _table("RPC", rpcs.LINES, small, large):
            yield finding


@contextlib.asynccontextmanager
async def _filled(rig: Rig, scales: list[Scale]) -> AsyncIterator[tuple[Process, list[Scene]]]:
    """Store a scene at each scale. Gives them with their service, which is stopped."""
    async with contextlib.AsyncExitStack() as stack:
        model, database = Model(), await rig.new_database("SQLite")
        model_url = (await stack.enter_async_context(ScriptedModel(model, record=False))).url
        operator = {"WORKFLOW_COPILOT_OPERATOR_KEY": SECRET}
        service, scenes = await stack.enter_async_context(Process(database, model_url, operator)), []
        for number, scale in enumerate(scales, 1):
            progress(f"storing input {number} of {len(scales)}")
            folder = Path(tempfile.mkdtemp(dir=rig.folder))
            variables = environment(model_url, WORKFLOW_COPILOT_DATABASE=database, XDG_DATA_HOME=str(folder))
            skyvern = stack.enter_context(FakeSkyvern())
            scenes.append(Scene(f"team-{number}", scale, rig.rng, service, skyvern, model, folder, variables))
            await scenes[-1].fill()
        await service.stop()
        gc.freeze()  # A pass over the scripted Skyvern's runs would take longer than most calls.
        stack.callback(gc.unfreeze)
        yield service, scenes


async def _table(heading: str, lines: Sequence[Line], small: list[Scene], large: Scene) -> list[Finding]:
    """Time the lines. The first one, on the small input, is the reference for all."""
    references, times = [], []
    for number, line in enumerate(lines):
        progress(line.name)
        if number % LINES_PER_REFERENCE == 0:
            references += [await lines[0].milliseconds(scene) for scene in small]
        on_small = median([await line.milliseconds(scene) for scene in small])
        times.append([on_small, await line.milliseconds(large)] if line.large else [on_small])
    return list(rows(heading, lines, times, median(references), large.scale))


def rows(
    heading: str, lines: Sequence[Line], times: list[list[float]], reference: float, scale: Scale
) -> Iterator[Finding]:
    sizes = {name: f"{count:,}" for name, count in dataclasses.asdict(scale).items()}
    columns = "".join(f"{size:>8}{'ms':>8}{'limit':>7}" for size in ("small", "large"))
    yield f"{heading:24}{columns}  times a small {lines[0].name}, of {reference:.1f} ms", True
    for line, taken in zip(lines, times, strict=True):
        pairs = list(zip(taken, line.limits, strict=True))
        cells = "".join(f"{ms / reference:8,.1f}{ms:8,.0f}{limit:7,}" for ms, limit in pairs)
        is_met = all(ms <= limit * reference for ms, limit in pairs)
        yield f"{line.name:24}{cells}  {line.large.format(**sizes)}".rstrip(), is_met
