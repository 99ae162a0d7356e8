"""Runs generated workflows on real Skyvern and in the simulator, and compares outcome, path, outputs and requests.

    python -m conformance.simulation [--count 300] [--seed 0] [--keep FOLDER]

It exits with 1 if one is wrong, or if over 2% are unknown. It needs `chromium` on PATH.
"""

import argparse
import datetime
import json
import math
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx2
import yaml

from conformance import skyvern_server
from conformance.simulation import comparison, engine, workflows
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, serving
from workflow_copilot.workflow import check
from workflow_copilot.workflow.simulation.dry_run import dry_run

MOST_UNKNOWN = 0.02
AT_ONCE = 3


class Trial(NamedTuple):
    """The result of comparing one simulation with its real run."""

    verdict: str
    reason: str
    outcome: str
    """The outcome of the real run."""


def generate(seed: int) -> tuple[str, Json]:
    """Generate a valid workflow, and a case for it."""
    rng = random.Random(seed)
    while True:
        workflow, case = workflows.make(rng)
        text = yaml.safe_dump(workflow, sort_keys=False, allow_unicode=True, width=120)
        if check(text).valid:
            return text, case


def trial(server: SkyvernServer, seed: int, keep: Path | None = None) -> Trial:
    text, case = generate(seed)
    with serving(api := engine.Api(case["http"])):
        case["parameters"]["api"] = api.url
        case["today"] = datetime.datetime.now(datetime.UTC).date().isoformat()
        real = engine.run(server, text, case["parameters"], api)
    simulation = dry_run(text, {}, {}, json.dumps(case)).simulation
    if faults := list(comparison.faults(simulation, real)):
        if keep:
            comparison.record(keep, f"seed_{seed}", text, case, real, api.url)
        return Trial("wrong", faults[0], real.outcome)
    reason = comparison.why_unknown(simulation)
    return Trial("unknown" if reason else "right", reason, real.outcome)


def trial_among_others(server: SkyvernServer, seed: int) -> Trial | None:
    """Run a trial while others run. Returns None if it went wrong, and must be repeated alone.

    One run can lock Skyvern's SQLite database, or close the browser's page, while another is using it.
    """
    try:
        result = trial(server, seed)
    except httpx2.HTTPError:
        return None
    return None if result.verdict == "wrong" else result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="the first workflow's seed; the others count up from it")
    parser.add_argument("--keep", type=Path, help="a folder in which to save wrong simulations as tests")
    options = parser.parse_args()
    with skyvern_server.running() as server, ThreadPoolExecutor(AT_ONCE) as pool:
        seeds = range(options.seed, options.seed + options.count)
        first = list(pool.map(partial(trial_among_others, server), seeds))
        results = [found or trial(server, seed, options.keep) for seed, found in zip(seeds, first, strict=True)]
    for seed, result in zip(seeds, results, strict=True):
        if result.reason:
            print(f"Seed {seed} is {result.verdict}: {result.reason}")
    verdicts, outcomes = Counter(one.verdict for one in results), Counter(one.outcome for one in results)
    print(f"Skyvern ran {options.count} workflows: {', '.join(f'{n} {name}' for name, n in outcomes.most_common())}.")
    print(f"The simulator: {verdicts['right']} right, {verdicts['unknown']} unknown, {verdicts['wrong']} wrong.")
    sys.exit(bool(verdicts["wrong"]) or verdicts["unknown"] > math.ceil(options.count * MOST_UNKNOWN))


if __name__ == "__main__":
    main()
