"""How long commands take on a small workflow with no server, which is nearly all start-up.

Each round runs every command once as a new process, and times it from its launch to its exit. A figure is the median
over the rounds, beside that of `check`. The commands share one SQLite database and a fake Skyvern with one workflow
and one failed run, and a model is configured. `push` sends a change in each round. `serve` starts on a new database,
and is timed until it logs that it is serving. Its first turn is sent at that moment, to a model that answers at once.

A command's workers load on a second core while the command itself does, so these ratios need two idle cores.

Help should take no longer than a `check`, and a command with a service of its own three times as long. The targets add
room for noise to that. Over half of the start of `serve` is the import of the model's SDK. That comes before it is
ready, since otherwise the first turn would wait for it.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

import psutil
import yaml

from benchmarks.model import INSTANT
from benchmarks.report import Finding, at_most
from benchmarks.rig import Rig, Server
from tests.support.paths import ROOT
from tests.support.service import COMMAND, Stubs, environment
from tests.support.skyvern import KEY, FakeSkyvern, Reading, entry
from tests.support.turns import WORKFLOW, waiting

MOST_ROUNDS = 5
EXAMPLE = ROOT / "examples/invoices.yaml"
READY, FIRST_TURN = "serve, until ready", "the first turn after it"
TARGETS = {
    "--version": 1,
    "--help": 1.1,
    "push --help": 1,
    "organizations set --help": 1.1,
    "test": 2,
    "keys list": 2,
    **dict.fromkeys(["status", "incidents", "explain", "releases", "push", "chat /check"], 3.6),
    READY: 8.5,
    FIRST_TURN: 0.5,
}
"""The most that each may take, as a multiple of a `check`."""


async def start_up(rig: Rig) -> AsyncIterator[Finding]:
    """The whole time of commands with no server, of --help, and of `serve` until it is ready"""
    times = await measure(rig, min(rig.size.rounds, MOST_ROUNDS))
    taken = {name: median(each) for name, each in times.items()}
    yield at_most(None, "check", taken["check"], taken["python"], "a bare interpreter's")
    for name, target in TARGETS.items():
        yield at_most(target, name, taken[name], taken["check"], "that of check")


async def measure(rig: Rig, rounds: int) -> dict[str, list[float]]:
    """Return the milliseconds that each program took in each round."""
    times, home = defaultdict(list), Path(tempfile.mkdtemp(dir=rig.folder))
    with FakeSkyvern() as skyvern:
        skyvern_id = skyvern.save(yaml.safe_load(WORKFLOW))
        failure = "net::ERR_NAME_NOT_RESOLVED at https://reports.example/"
        failed = entry("open", "failed", "goto_url", failure_reason=failure)
        skyvern.add_run(skyvern_id, Reading("failed", [failed], failure))
        variables = environment(
            rig.model_url,
            XDG_DATA_HOME=str(home),
            WORKFLOW_COPILOT_DATABASE=await rig.new_database("SQLite"),
            WORKFLOW_COPILOT_SKYVERN_URL=skyvern.url,
            SKYVERN_API_KEY=KEY,
        )
        programs = {
            "python": [sys.executable, "-c", "pass"],
            "check": [*COMMAND, "check", EXAMPLE],
            "test": [*COMMAND, "test", EXAMPLE],
            "push": [*COMMAND, "push", "flows"],
            "status": [*COMMAND, "status", "flows"],
            "releases": [*COMMAND, "releases", skyvern_id],
            "explain": [*COMMAND, "explain", ROOT / "tests/cli/runs/explain-wording-1.json"],
            "chat /check": [*COMMAND, "chat", EXAMPLE, "/check"],
        }
        programs |= {name: [*COMMAND, *name.split()] for name in TARGETS if name not in (*programs, READY, FIRST_TURN)}
        for words in (["pull", "flows"], ["incidents", "--sync"]):
            _time([*COMMAND, *words], home, variables)
        (file,) = home.glob("flows/*.yaml")
        pulled = file.read_text()
        for number in range(rounds):
            file.write_text(waiting(10 + number, pulled))
            for name, program in programs.items():
                times[name].append(_time(program, home, variables))
            for name, taken in (await _time_serve(rig)).items():
                times[name].append(taken)
        if len(skyvern.versions[skyvern_id]) != 1 + rounds:
            raise RuntimeError("`push` did not send each round's change")
    return times


def _time(program: list[str | Path], folder: Path, variables: dict[str, str]) -> float:
    began = time.perf_counter()
    done = subprocess.run(program, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed: {done.stdout}{done.stderr}")
    return (time.perf_counter() - began) * 1000


async def _time_serve(rig: Rig) -> dict[str, float]:
    flags = ["--listen", "127.0.0.1:0", "--database", await rig.new_database("SQLite")]
    (text,), began = rig.workflows(1), time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        *COMMAND, "serve", *flags, env=environment(rig.model_url), stderr=subprocess.PIPE
    )
    try:
        while (logged := json.loads(await process.stderr.readline()))["event"] != "serving":
            pass
        ready, stubs = time.perf_counter(), Stubs(logged["address"])
        async with stubs.channel:
            await Server("SQLite", stubs, psutil.Process(process.pid)).turn(INSTANT, workflow_yaml=text)
            return {READY: (ready - began) * 1000, FIRST_TURN: (time.perf_counter() - ready) * 1000}
    finally:
        process.terminate()
        await process.wait()
