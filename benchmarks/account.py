"""`pull`, `incidents --sync`, `push` and `status` on a large account, as a user runs them: with no server.

The account is a scripted Skyvern in a process of its own. Its workflows are generated, with 2 to 18 blocks,
and each has five runs, of which one failed. The account is pulled into an empty folder, its runs are synced, and
then every file is changed and pushed through the gate, which replays the synced runs. Each command's result is
verified. The figure is the CPU time of the command and its workers, start-up included, as a multiple of that of a
`check` of one file. The checks are run between the commands, and their median is taken.
"""

import asyncio
import contextlib
import re
import resource
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import Rig, cpu_seconds
from benchmarks.skyvern import scripted_skyvern
from tests.support.paths import ROOT
from tests.support.service import COMMAND, environment
from tests.support.skyvern import KEY

TARGETS = {"pull": 18, "incidents --sync": 62, "push": 82, "status": 11}
"""About a third above what they take, since one long command cannot take turns with the checks."""
RUNS_EACH = 5
CHECKS_BETWEEN = 3
POLL_SECONDS = 0.05


@dataclass
class _Shell:
    """Runs commands in one folder, and notes the CPU seconds of each."""

    folder: Path
    variables: dict[str, str]
    seconds: dict[str, float] = field(default_factory=dict)
    checks: list[float] = field(default_factory=list)

    async def measure(self, command: str, expected: str) -> str:
        progress(command)
        self.seconds[command], output = await self._run(command.split(), expected)
        for _ in range(CHECKS_BETWEEN):
            self.checks.append((await self._run(["check", str(ROOT / "examples/invoices.yaml")], ""))[0])
        return output

    async def _run(self, arguments: list[str], expected: str) -> tuple[float, str]:
        """Return a command's CPU seconds and output. Raises unless it succeeds, and prints `expected`."""
        before, workers = _reaped_seconds(), {}
        process = await asyncio.create_subprocess_exec(
            *COMMAND,
            *arguments,
            cwd=self.folder,
            env=environment(**self.variables),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        ending = asyncio.create_task(process.communicate())
        # The command waits for its children. Nobody waits for theirs, the workers, so those are read while they live.
        while not (await asyncio.wait([ending], timeout=POLL_SECONDS))[0]:
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                for child in psutil.Process(process.pid).children(recursive=True):
                    if child.ppid() != process.pid:
                        workers[child.pid] = cpu_seconds(child.pid)
        output = ending.result()[0].decode()
        if process.returncode or expected not in output:
            raise RuntimeError(f"`{' '.join(arguments)}` did not end with {expected!r}:\n{output[-3000:]}")
        return _reaped_seconds() - before + sum(workers.values()), output


def _reaped_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def account(rig: Rig) -> AsyncIterator[Finding]:
    """CPU time of pull, incidents --sync, push and status on a large account, beside that of a check"""
    count, folder = rig.size.account_workflows, Path(tempfile.mkdtemp(dir=rig.folder))
    async with scripted_skyvern(rig.folder) as skyvern:
        await skyvern.post("/generate", json={"seed": rig.rng.random(), "workflows": count, "runs_each": RUNS_EACH})
        variables = {
            "WORKFLOW_COPILOT_DATABASE": await rig.new_database(rig.databases[0]),
            "WORKFLOW_COPILOT_SKYVERN_URL": str(skyvern.base_url),
            "SKYVERN_API_KEY": KEY,
            "ANTHROPIC_API_KEY": "",  # Incidents are then explained by rules alone.
        }
        shell = _Shell(folder, variables)
        await shell.measure("pull .", f"Wrote {count:,} files.")
        await shell.measure("incidents --sync", f"Synced {count * RUNS_EACH:,} runs.\n{count:,} incidents")
        for file in folder.glob("*.yaml"):
            file.write_text(re.sub(r"(?m)^title: .*", f"title: Changed {file.stem}", file.read_text()))
        pushed = await shell.measure("push .", f"Pushed {count:,} workflows.")
        if pushed.count(f"; {RUNS_EACH - 1} good runs unchanged.") != count:
            raise RuntimeError(f"The gate did not replay every good run:\n{pushed[-3000:]}")
        await shell.measure("status .", f"In step with Skyvern: {count:,} workflows.")
        titles = (await skyvern.post("/titles")).json()
    if sorted(titles) != sorted(f"Changed {file.stem}" for file in folder.glob("*.yaml")):
        raise RuntimeError("Skyvern does not have what was pushed")
    for command, seconds in shell.seconds.items():
        name = command.removesuffix(" .")
        what = f"{rig.databases[0]}, {count:,} workflows, CPU of {name}"
        yield at_most(TARGETS[name], what, seconds, median(shell.checks), "that of a check", "s")
