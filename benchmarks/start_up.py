"""How long the commands of a pre-commit hook take on a small workflow, which is nearly all start-up."""

import subprocess
import sys
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.report import Finding, at_most
from benchmarks.rig import Rig
from tests.support.paths import ROOT
from tests.support.service import COMMAND, environment

PROGRAMS = {
    "python": [sys.executable, "-c", "pass"],
    "--version": [*COMMAND, "--version"],
    "check": [*COMMAND, "check", "examples/invoices.yaml"],
    "test": [*COMMAND, "test", "examples/invoices.yaml"],
}


async def start_up(rig: Rig) -> AsyncIterator[Finding]:
    """The whole time of `check`, `test` and `--version`"""
    times = {name: [] for name in PROGRAMS}
    for _ in range(rig.size.rounds):
        for name, program in PROGRAMS.items():
            began = time.perf_counter()
            subprocess.run(program, cwd=ROOT, env=environment(), stdout=subprocess.DEVNULL, check=True)
            times[name].append((time.perf_counter() - began) * 1000)
    taken = {name: median(each) for name, each in times.items()}
    yield at_most(None, "check", taken["check"], taken["python"], "a bare interpreter's")
    yield at_most(None, "test", taken["test"], taken["check"], "that of check")
    yield at_most(1, "--version", taken["--version"], taken["check"], "that of check")
