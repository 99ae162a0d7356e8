"""Compares the product's verdict on each variant with what that code does on the live site."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

from conformance.page_replay import live, offline, sites
from conformance.page_replay.flows import Flow
from conformance.page_replay.recording import Recording
from conformance.page_replay.variants import BASE, Variant, variants_of
from conformance.testbed import expect
from workflow_copilot.v1.replay_pb2 import ReplayVerdict, RunReplay

LEAST_AGREEMENT = 0.85
"""On a site that its server draws."""
FURTHER_TRIES = 2
"""How often code runs live again when it disagrees with a verdict."""
_ABOUT_STYLES = re.compile(r"\bstyles?\b")


class Grade(StrEnum):
    AGREE = "agree"
    UNKNOWN = "unknown"
    FALSE_ALARM = "false alarm"
    UNSTEADY = "unsteady live"
    """The code races with the page, so that it does the same on one try and not on another."""
    SAME_BY_STYLES = "wrong about styles"
    """A false SAME that comes of styles that were not recorded, with an assumption that says so."""
    FALSE_SAME = "false SAME"


def grade(variant: Variant, replay: RunReplay, is_same_live: bool) -> Grade:
    if replay.verdict == ReplayVerdict.REPLAY_VERDICT_UNKNOWN:
        return Grade.UNKNOWN
    if (replay.verdict == ReplayVerdict.REPLAY_VERDICT_SAME) == is_same_live:
        return Grade.AGREE
    if is_same_live:
        return Grade.FALSE_ALARM
    # Nearly every SAME assumes something about styles, so that alone excuses nothing.
    is_excused = variant.turns_on_styles and any(map(_ABOUT_STYLES.search, replay.assumptions))
    return Grade.SAME_BY_STYLES if is_excused else Grade.FALSE_SAME


async def compare(flow: Flow, recording: Recording, variants: Iterable[Variant]) -> Counter[Grade]:
    """Grade variants of a flow, and print each that does not agree."""
    output = recording.read("run")["output"][f"{flow.extraction.label}_output"]["extracted_information"]
    recorded = live.Effect.of([sites.Request(**request) for request in recording.read("received")], output)
    grades: Counter[Grade] = Counter()
    with sites.running(flow.app) as site, live.browser() as browser:
        base = browser.run(variants_of(flow)[0].code, flow, site)
        # A download holds times of this start of the site, so files are compared with those of the base.
        difference = replace(base, files=()).difference_from(recorded)
        expect(not difference, f"{flow.name}: live, the base does what the model did {difference}".rstrip())

        def try_live(variant: Variant) -> str:
            return browser.run(variant.code, flow, site).difference_from(base)

        async with offline.replayer(flow, recording) as replayer:
            for variant in variants:
                replay, difference = await replayer.replay(variant.code), try_live(variant)
                found = grade(variant, replay, not difference)
                tries = 0 if found in (Grade.AGREE, Grade.UNKNOWN) else FURTHER_TRIES
                if any(bool(try_live(variant)) != bool(difference) for _ in range(tries)):
                    found = Grade.UNSTEADY
                grades[found] += 1
                if variant.name == BASE:  # Or else a replay that never knew anything would pass the short form.
                    expect(found == Grade.AGREE, f"{flow.name}: offline, the base is SAME {replay.reason}".rstrip())
                if found != Grade.AGREE:
                    verdict = ReplayVerdict.Name(replay.verdict).removeprefix("REPLAY_VERDICT_")
                    print(f"       {variant.name}: {found}. Live: {difference or 'the same'}", flush=True)
                    print(f"         {verdict}: {replay.reason or '; '.join(replay.assumptions)}", flush=True)
    return grades


def report(grades: Mapping[sites.App, Counter[Grade]]) -> dict[str, bool]:
    """Print each site's counts, and fail on a false SAME. Returns whether the target for agreement is met."""
    _print_row("", ["variants", *Grade])
    for app, counts in grades.items():
        _print_row(app.name, [counts.total(), *(counts[one] for one in Grade)])
    expect(not any(counts[Grade.FALSE_SAME] for counts in grades.values()), "no SAME is false")
    by_servers = sum((counts for app, counts in grades.items() if not app.drawn_by_scripts), Counter[Grade]())
    if not by_servers:
        return {}
    share = by_servers[Grade.AGREE] / by_servers.total()
    return {f"on server-drawn sites, {share:.0%} agree; the target is {LEAST_AGREEMENT:.0%}": share >= LEAST_AGREEMENT}


def _print_row(name: str, cells: Sequence[object]) -> None:
    print(f"{name:20}" + "".join(f"{cell:>20}" for cell in cells))
