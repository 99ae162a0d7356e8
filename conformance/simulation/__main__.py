"""Runs generated workflows on real Skyvern and in the simulator, and compares outcome, path, outputs and what is sent.

    python -m conformance.simulation [--count 300] [--seed 0] [--family NAME] [--keep FOLDER]

It runs COUNT workflows of requests, loops, branches and code, which are the family "core". Then it runs workflows of
the other families: 200 in the long form, or two for each five of a smaller COUNT. It exits with 1 if one is wrong, or
if too many are unknown. It needs `chromium` on PATH.

Skyvern takes a minute to start. To try many times, leave `--serve FOLDER` running, and give `--server FOLDER`.
"""

import argparse
import contextlib
import datetime
import json
import math
import random
import re
import signal
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import httpx2
import yaml

from conformance.simulation import browser, comparison, engine, files, peers, services
from conformance.simulation.scene import SENDER, SITE, Scene
from conformance.simulation.workflows import Family, Maker
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, serving
from workflow_copilot.workflow import check
from workflow_copilot.workflow.simulation.dry_run import dry_run

FAMILIES: dict[str, list[Family]] = {
    "core": [],
    "browser": [browser.FAMILY],
    "files": [files.FAMILY],
    "services": [services.FAMILY],
    "mixed": [browser.FAMILY, files.FAMILY, services.FAMILY],
}
LONG_FORM, OTHERS_IN_LONG_FORM = 300, 200
MOST_UNKNOWN_OF_CORE, MOST_UNKNOWN_OF_OTHERS = 0.02, 0.05
AT_ONCE = 3
_THE_BROWSER = threading.Lock()


class Draw(NamedTuple):
    """The family and seed from which one workflow is generated."""

    family: str
    seed: int


class Trial(NamedTuple):
    """The result of comparing one simulation with its real run."""

    verdict: str
    reason: str
    real: engine.RealRun


def generate(draw: Draw, mail_port: int) -> tuple[str, Json, Scene]:
    """Generate a valid workflow, a case for it, and the scene that the case describes."""
    rng = random.Random(draw.seed)
    while True:
        maker = Maker(rng, *FAMILIES[draw.family], mail_port=mail_port)
        workflow, case = maker.make()
        text = yaml.safe_dump(workflow, sort_keys=False, allow_unicode=True, width=120)
        # A run that downloads is given the browser as it is, with whatever page the last run left open.
        if check(text).valid and not (maker.scene.has_downloads and maker.scene.uses_the_page):
            return text, case, maker.scene


@dataclass
class Bench:
    server: SkyvernServer
    ports: dict[str, int]
    keep: Path | None

    def trial(self, draw: Draw, *, is_final: bool = True) -> Trial:
        text, case, scene = generate(draw, self.ports["mail"])
        # Code opens the browser too, and closes its pages at the end. A task whose page is closed can hang.
        has_code = draw.family != "core" and bool(re.search(r"block_type: (code|goto_url)\b", text))
        turn = _THE_BROWSER if scene.uses_the_page or scene.has_downloads or has_code else contextlib.nullcontext()
        with turn, serving(api := engine.Api(scene)), engine.client_of(self.server) as client:
            case["parameters"] |= {key: set_up(client, api.url) for key, set_up in scene.setups.items()}
            case["parameters"]["api"] = api.url
            case["today"] = datetime.datetime.now(datetime.UTC).date().isoformat()
            text = text.replace(SENDER, api.sender)
            real = engine.run(self.server, text, case["parameters"], api)
        case = json.loads(json.dumps(case).replace(SITE, api.url))
        simulation = dry_run(text, {}, {}, json.dumps(case)).simulation
        faults, reason = list(comparison.faults(simulation, real)), comparison.why_unknown(simulation)
        if self.keep and (is_final if faults else reason):
            comparison.record(self.keep, f"{draw.family}_{draw.seed}", text, case, real, api.url)
        return Trial("wrong", faults[0], real) if faults else Trial("unknown" if reason else "right", reason, real)

    def trial_among_others(self, draw: Draw) -> Trial | None:
        """Run a trial while others run. Returns None if it went wrong, and must be repeated alone.

        One run can lock Skyvern's SQLite database, or close the browser's page, while another is using it.
        """
        try:
            result = self.trial(draw, is_final=False)
        except (httpx2.HTTPError, TimeoutError):
            return None
        return None if result.verdict == "wrong" else result

    def compare(self, title: str, draws: list[Draw], most_unknown: float, at_once: int) -> bool:
        """Run the trials, and print a report. Returns whether they are good enough."""
        with ThreadPoolExecutor(at_once) as pool:
            first = list(pool.map(self.trial_among_others, draws)) if at_once > 1 else [None] * len(draws)
        results = []
        for draw, found in zip(draws, first, strict=True):
            results.append(result := found or self.trial(draw))
            if result.reason:
                print(f"Seed {draw.seed} of {draw.family} is {result.verdict}: {result.reason}", flush=True)
        verdicts, endings = Counter(one.verdict for one in results), defaultdict(Counter)
        for block in (block for result in results for block in result.real.blocks):
            endings[block["block_type"]][block["status"]] += 1
        print(f"Skyvern ran {len(draws)} workflows {title}: {_counts(Counter(one.real.outcome for one in results))}.")
        for block_type, statuses in sorted(endings.items()):
            print(f"    {block_type:20} {_counts(statuses)}")
        print(f"The simulator: {verdicts['right']} right, {verdicts['unknown']} unknown, {verdicts['wrong']} wrong.")
        return not verdicts["wrong"] and verdicts["unknown"] <= math.ceil(len(draws) * most_unknown)


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counter.most_common())


def _draws(family: str | None, seed: int, count: int) -> tuple[list[Draw], list[Draw]]:
    """Choose the workflows of the core family, and those of the others."""
    chosen = [Draw(family or "core", number) for number in range(seed, seed + count)]
    if family:
        return (chosen, []) if family == "core" else ([], chosen)
    others = OTHERS_IN_LONG_FORM if count >= LONG_FORM else count * 2 // 5
    return chosen, list(map(Draw, cycle(list(FAMILIES)[1:]), range(seed, seed + others)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=LONG_FORM)
    parser.add_argument("--seed", type=int, default=0, help="the first workflow's seed; the others count up from it")
    parser.add_argument("--family", choices=FAMILIES, help="run COUNT workflows of this family, and no others")
    parser.add_argument("--keep", type=Path, help="a folder in which to save wrong and unknown simulations as tests")
    parser.add_argument("--at-once", type=int, default=AT_ONCE, help="how many workflows to run at a time")
    parser.add_argument("--serve", type=Path, metavar="FOLDER", help="only run Skyvern, until Ctrl-C")
    parser.add_argument("--server", type=Path, metavar="FOLDER", help="use the Skyvern that --serve runs")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        folder = options.server or options.serve or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not options.server:
            stack.enter_context(peers.skyvern(folder))
        if options.serve:
            print("Skyvern is ready.", flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                signal.pause()
            return
        bench = Bench(*stack.enter_context(peers.playing(folder)), options.keep)
        core, others = _draws(options.family, options.seed, options.count)
        parts = [
            ("of requests, loops, branches and code", core, MOST_UNKNOWN_OF_CORE),
            ("with other types of block", others, MOST_UNKNOWN_OF_OTHERS),
        ]
        passed = [bench.compare(title, draws, most, options.at_once) for title, draws, most in parts if draws]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
