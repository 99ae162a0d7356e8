"""Conversion beside Skyvern's, and how it scales.

Every measurement is of a newly generated document, so no cache has seen its text or its templates. Ours is the whole
of `convert`: reading, every check, safe repair, the converted definition and the block graph. Times are CPU times,
taken in turns, and each ratio is the median of the rounds' ratios. Skyvern runs in its own environment, with no server
or database. Its copilot path overflows Python's stack at 1,000 linked blocks, so its recursion limit is raised.
"""

import gc
import random
import sys
import time
import tracemalloc
from collections.abc import Iterator
from statistics import median

import yaml

from conformance import skyvern_judge
from tests.support import sound_workflows
from workflow_copilot.workflow import convert

SPEEDUP_TARGETS = {"copilot": 10, "create": 3}
SCALING_TARGET = 1.5


def document(rng: random.Random, blocks: int) -> str:
    """Generate a linked workflow over all block types.

    It has so few optional fields that 5,000 blocks are within 1 MiB.
    """
    while True:
        workflow = sound_workflows.workflow(rng, blocks, detail=0.04)
        if any("next_block_label" in block for block in workflow["workflow_definition"]["blocks"]):
            return yaml.dump(workflow, Dumper=yaml.CSafeDumper, sort_keys=False)


def our_seconds(text: str) -> float:
    gc.collect()
    started = time.process_time()
    result = convert(text)
    seconds = time.process_time() - started
    if result.definition is None:
        sys.exit(f"A generated workflow was refused: {result.errors[0]}")
    return seconds


def our_peak_bytes(text: str) -> int:
    gc.collect()
    tracemalloc.start()
    convert(text)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def beside_skyvern(rng: random.Random, rounds: int) -> Iterator[tuple[str, bool]]:
    with skyvern_judge.start() as judge:
        text = document(rng, 100)
        judge.cpu_seconds(text, "copilot"), judge.cpu_seconds(text, "create"), our_seconds(text)  # These import.
        for blocks, count in ((100, 2 * rounds + 1), (1000, min(5, rounds))):
            times = []
            for _ in range(count):
                text = document(rng, blocks)
                theirs = {"copilot": judge.cpu_seconds(text, "copilot"), "create": judge.cpu_seconds(text, "create")}
                times.append((our_seconds(text), theirs))
            for path, target in SPEEDUP_TARGETS.items():
                ratio = median(theirs[path] / ours for ours, theirs in times)
                here, there = median(ours for ours, _ in times), median(theirs[path] for _, theirs in times)
                figures = f"{here * 1000:.1f} ms against {there * 1000:.0f} ms; target at least {target}"
                yield (
                    f"{blocks:,} blocks: {ratio:.1f} times as fast as Skyvern's {path} path ({figures})",
                    ratio >= target,
                )


def scaling(rng: random.Random, rounds: int) -> Iterator[tuple[str, bool]]:
    for what, measure, scale, unit in (("time", our_seconds, 1e6, "µs"), ("memory", our_peak_bytes, 1e-3, "KB")):
        pairs = [
            (measure(document(rng, 5000)) / 5000, median(measure(document(rng, 100)) for _ in range(5)) / 100)
            for _ in range(min(5, rounds) if what == "time" else 1)
        ]
        ratio = median(large / small for large, small in pairs)
        large, small = (median(each) * scale for each in zip(*pairs, strict=True))
        figures = f"{large:.1f} against {small:.1f} {unit}; target at most {SCALING_TARGET}"
        yield f"5,000 blocks: {ratio:.2f} times the {what} per block of 100 ({figures})", ratio <= SCALING_TARGET
