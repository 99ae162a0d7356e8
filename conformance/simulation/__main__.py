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
from conformance.simulation.engine import Json
from conformance.skyvern_server import SkyvernServer
from workflow_copilot.workflow import check
from workflow_copilot.workflow.simulation.dry_run import dry_run

MOST_UNKNOWN = 0.02
AT_ONCE = 3


class Trial(NamedTuple):
    verdict: str
    reason: str
    outcome: str
    """Of the real run."""


def generate(seed: int) -> tuple[str, Json]:
    """A valid workflow, and its case."""
    rng = random.Random(seed)
    while True:
        workflow, case = workflows.make(rng)
        text = yaml.safe_dump(workflow, sort_keys=False, allow_unicode=True, width=120)
        if check(text).valid:
            return text, case


def trial(server: SkyvernServer, seed: int, keep: Path | None = None) -> Trial:
    text, case = generate(seed)
    with engine.serving(case["http"]) as api:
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
    """None if it must be tried again alone: one run can lock Skyvern's SQLite, or close the page, under another."""
    try:
        result = trial(server, seed)
    except httpx2.HTTPError:
        return None
    return None if result.verdict == "wrong" else result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="of the first workflow; each of the others has the next")
    parser.add_argument("--keep", type=Path, help="a folder for those that are wrong, as recorded tests")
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
