"""How much to measure, and how it is shown."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """How large each benchmark is. The defaults are the sizes that the targets are stated for."""

    rounds: int = 9
    burst_rounds: int = 3
    deltas: int = 200
    at_once: int = 200
    open_turns: int = 1000
    open_seconds: int = 40
    many_turns: int = 4000
    chats: int = 100_000
    messages: int = 10_000
    store_rounds: int = 200
    converted_blocks: int = 5000
    replayed_runs: int = 20
    account_workflows: int = 500
    synced_workflows: int = 200
    synced_runs: int = 10_000
    failures: int = 1000
    noisy_loads: int | None = None
    noisy_seconds: float = 4


QUICK = Size(
    rounds=1,
    burst_rounds=1,
    deltas=5,
    at_once=5,
    open_turns=10,
    open_seconds=1,
    many_turns=20,
    chats=100,
    messages=100,
    store_rounds=2,
    converted_blocks=100,
    replayed_runs=1,
    account_workflows=2,
    synced_workflows=1,
    synced_runs=12,
    failures=20,
    noisy_loads=1,
    noisy_seconds=0.2,
)

Finding = tuple[str, bool]
"""A line for people, and whether its target was met."""


def at_most(target: float | None, what: str, ours: float, theirs: float, whose: str, unit: str = "ms") -> Finding:
    goal = "no target" if target is None else f"target at most {target}"
    figures = f"{_rounded(ours)} against {_rounded(theirs)} {unit}; {goal}"
    return f"{what}: {ours / theirs:.3f} times {whose} ({figures})", target is None or ours <= target * theirs


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def percentile_99(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(0.99 * len(ordered)) - 1]


def progress(text: str) -> None:
    """Show a line of progress. On a terminal, the next line of any kind overwrites it."""
    print(f"\x1b[K  … {text}\r" if sys.stderr.isatty() else f"  … {text}\n", end="", file=sys.stderr, flush=True)


def show(line: str) -> None:
    print(f"\x1b[K{line}" if sys.stdout.isatty() else line, flush=True)
