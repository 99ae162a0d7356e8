"""Measures the service against its targets, and exits with 1 if one is missed. See docs/performance.md.

All rows take about 25 minutes on two cores that are doing nothing else. It needs Linux.
"""

import argparse
import asyncio
import os
import random
import resource
import sys
import time
from collections.abc import AsyncIterator

import uvloop

from benchmarks import (
    account,
    calls,
    cases,
    conversion,
    editing,
    large_store,
    memory,
    model_bytes,
    neighbours,
    page_replay,
    rename,
    replay,
    simulation,
    stalls,
    start_up,
    sync,
    turns,
    wrong_data,
)
from benchmarks.report import QUICK, Finding, Size, progress, show
from benchmarks.rig import Rig, open_rig
from tests.support import postgres

ROW_SECONDS = 900
UNTIMED = ("cases", "conversion", "page-replay", "wrong-data")
DATABASES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


async def conversions(rig: Rig) -> AsyncIterator[Finding]:
    """Conversion beside Skyvern's (the first run installs it, about 1 GB), and how it scales"""
    for measurements in (conversion.beside_skyvern, conversion.scaling):
        progress(measurements.__name__.replace("_", " "))
        for finding in measurements(rig.rng, min(7, rig.size.rounds)):
            yield finding


ROWS = {
    "one-client": turns.one_client,
    "huge-workflow": turns.huge_workflow,
    "editing": editing.editing,
    "rename": rename.rename,
    "many-clients": turns.many_clients,
    "open-turns": memory.open_turns,
    "many-turns": memory.many_turns,
    "large-store": large_store.large_store,
    "stalls": stalls.stalls,
    "neighbours": neighbours.neighbours,
    "model-bytes": model_bytes.model_bytes,
    "cases": cases.cases,
    "simulation": simulation.simulation,
    "replay": replay.replay,
    "page-replay": page_replay.page_replay,
    "account": account.account,
    "sync-scale": sync.sync_scale,
    "sync-data": sync.data_checks,
    "sync-one-cause": sync.one_cause,
    "sync-turns": sync.turns_during_sync,
    "wrong-data": wrong_data.wrong_data,
    "calls": calls.calls,
    "start-up": start_up.start_up,
    "conversion": conversions,
}


async def measure(rows: list[str], size: Size, databases: list[str], seed: int) -> int:
    """Run the rows, show their findings, and return how many targets were missed."""
    missed = 0
    async with open_rig(size, databases, seed) as rig:
        for name in rows:
            show(f"{name}: {ROWS[name].__doc__}")
            rig.rng.seed(f"{seed} {name}")  # A row run alone gets the same workflows.
            began = time.monotonic()
            async with asyncio.timeout(None if name in UNTIMED else ROW_SECONDS):
                async for line, is_met in ROWS[name](rig):
                    show(f"  {line}{'' if is_met else '  MISSED'}")
                    missed += not is_met
            show(f"  The row took {time.monotonic() - began:.0f} seconds.")
    return missed


def main() -> None:
    rows = "\n".join(f"  {name:16}{row.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", None, __doc__, f"rows:\n{rows}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="by default, all")
    parser.add_argument("--database", choices=DATABASES, help="by default, both")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs; the figures mean little")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for the generated workflows")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    databases = [name for key, name in DATABASES.items() if options.database in (None, key)]
    if "PostgreSQL" in databases and not postgres.binaries():
        parser.error("no PostgreSQL server is installed (initdb was not found): install one, or pass --database sqlite")

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Each open turn has a socket to the model.
    show(f"Seed {options.seed}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    began, size = time.monotonic(), QUICK if options.quick else Size()
    missed = uvloop.run(measure(options.rows or list(ROWS), size, databases, options.seed))
    show(f"Targets missed: {missed}, in {(time.monotonic() - began) / 60:.1f} minutes")
    sys.exit(1 if missed and not options.quick else 0)


if __name__ == "__main__":
    main()
