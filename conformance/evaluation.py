"""Runs the reference answers of `eval` on real Skyvern, and compares each run with its hidden case.

    python -m conformance.evaluation [--count CASES] [--task PATTERN]

It exits with 1 if a run is not as its case expects. It needs `chromium` on PATH.

The references are in tests/support/data/references/. Each runs against a loopback API, once for each case. The short
form has at least one case of every task.
"""

import argparse
import sys
from fnmatch import fnmatchcase

import yaml

from conformance import skyvern_server
from conformance.simulation import engine
from conformance.simulation.scene import Scene
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, serving
from tests.support.paths import DATA
from workflow_copilot.evaluation.task import difference, hidden_cases
from workflow_copilot.evaluation.tasks import TASKS

REFERENCES = DATA / "references"


def chosen_cases(pattern: str) -> list[tuple[str, Json]]:
    """List every task's first case, then every task's second, and so on, so that a short run covers each task."""
    names = [name for name in TASKS if hidden_cases(name) and fnmatchcase(name, pattern)]
    found = [(n, name, case) for name in names for n, case in enumerate(yaml.safe_load(hidden_cases(name))["cases"])]
    return [(name, case) for _, name, case in sorted(found, key=lambda entry: entry[0])]


def trial(server: SkyvernServer, name: str, case: Json) -> str:
    """Run a task's reference answer on one case, and return how the run differs from the case, or ""."""
    with serving(api := engine.Api(Scene(case["http"]))):
        real = engine.run(server, (REFERENCES / f"{name}.yaml").read_text(), {"api": api.url}, api)
    return difference(case["expect"], real.outcome, real.requests, api.url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, help="the most cases to run; all by default")
    parser.add_argument("--task", default="*")
    options, _ = parser.parse_known_args()  # `make conformance` gives the simulation's flags to both.
    cases = chosen_cases(options.task)[: options.count] or sys.exit("There is no such case.")
    wrong = 0
    with skyvern_server.running() as server:
        for name, case in cases:
            found = trial(server, name, case)
            wrong += bool(found)
            print(f"{name}, {case['name']}: {found or 'as expected'}", flush=True)
    print(f"Skyvern ran {len(cases)} cases of {len({name for name, _ in cases})} tasks: {wrong} not as expected.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
