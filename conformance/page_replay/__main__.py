"""Checks the replay of code on recorded pages, against real Skyvern and real web apps.

    python -m conformance.page_replay [--count 30] [--only story] [--recordings FOLDER]

Both models are scripted, the copilot's and Skyvern's. It needs `chromium` on PATH, and the extra `browser`.

Four web apps from PyPI are served on loopback, and Skyvern records a run of each flow on them. A variant is code, right
or wrong, that stands in for all of a flow's browser blocks. Its verdict comes from ReplayRuns, on that one recording.
Then Skyvern's Playwright runs it on the site, where it is the same if it has the run's output and downloads, its writes
in order, and its set of GETs. To agree is to say SAME for those, and CHANGED or BROKEN for the rest. Code that
disagrees runs live twice more, and is counted apart if its result varies. Models wrote the variants, many as traps, so
the rates are not those of the field.

The check fails on a false SAME, unless the variant turns on styles and the report says that it assumed them. The long
form also fails under 85% agreement over the sites that the server draws. The short form leaves out Django 5.2, and
gives the story one new input. The flow `portal` only records our own sample site.
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conformance import browser_model, skyvern_server
from conformance.page_replay import fallback, fidelity, recording, sites, story
from conformance.page_replay.flows import DJANGO_5, FLOWS, PORTAL, Flow
from conformance.page_replay.model import FlowModel
from conformance.page_replay.recording import Recording
from conformance.page_replay.variants import sample, variants_of
from conformance.skyvern_server import SkyvernServer

RECORDINGS_AT_ONCE = 3
STORY = "story"


@contextlib.contextmanager
def skyvern() -> Iterator[SkyvernServer]:
    with FlowModel.serving() as model_url, skyvern_server.running(browser_model.environment(model_url)) as server:
        yield server


def record(server: SkyvernServer, flow: Flow, folder: Path) -> None:
    """Record a flow's first run. Of the portal, whose runs the demo uses, record all."""
    with sites.running(flow.app) as site:
        skyvern_id = recording.create(server, flow.document())
        for number in range(len(flow.inputs) if flow is PORTAL else 1):
            recording.record(server, skyvern_id, flow, number, site, Recording.of(flow, number, folder))
    print(f"Recorded {flow.name}.", flush=True)


def compare(flows: Sequence[Flow], folder: Path, count: int | None) -> dict[str, bool]:
    """Compare verdicts with live results. Returns the targets for agreement, of which a sample has none."""
    chosen = sample([variants_of(flow) for flow in flows], count)
    grades: dict[sites.App, Counter[fidelity.Grade]] = defaultdict(Counter)
    for flow, variants in zip(flows, chosen, strict=True):
        grades[flow.app] += asyncio.run(fidelity.compare(flow, Recording.of(flow, 0, folder), variants))
    targets = fidelity.report(grades)
    return targets if count is None else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, help="the short form: about this many variants, and no targets")
    parser.add_argument("--only", action="append", choices=[STORY, *FLOWS], help="run this part; may be repeated")
    parser.add_argument("--recordings", type=Path, metavar="FOLDER", help="keep recordings here, and use those there")
    options, _ = parser.parse_known_args()  # `make conformance` gives the simulation's flags to this too.
    left_out = [PORTAL] if options.count is None else [PORTAL, DJANGO_5]
    parts = options.only or [STORY, *(name for name, flow in FLOWS.items() if flow not in left_out)]
    flows = [FLOWS[name] for name in parts if name != STORY]
    targets: dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.recordings or Path(scratch)
        missing = [flow for flow in flows if not Recording.of(flow, 0, folder).exists]
        if missing or STORY in parts:
            with skyvern() as server:
                with ThreadPoolExecutor(RECORDINGS_AT_ONCE) as threads:
                    list(threads.map(lambda flow: record(server, flow, folder), missing))
                if STORY in parts:  # Alone, since it is timed.
                    targets |= asyncio.run(story.check(server, is_short=options.count is not None))
                    fallback.check(server)
        if with_variants := [flow for flow in flows if flow is not PORTAL]:
            targets |= compare(with_variants, folder, options.count)
    for target, is_met in targets.items():  # At the end, so that one miss hides no other result.
        print(f"{'ok' if is_met else 'MISSED':6} {target}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
