"""Seeds faults in histories of right data, and counts how many the detector finds and how often it is wrong."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import combinations, islice
from typing import Any

from tests.support.histories import LAYOUTS, SIZES, Layout, Row, completed, invoices, one_record
from workflow_copilot.runs.anomalies import Baseline, fingerprint, profile_of

Fault = Callable[[list[Row]], list[Row]]
_NUMBER = re.compile(r"\$?-?[\d,]+\.\d+")


def _each(key: str, change: Callable[[Any], Any], every: int = 1) -> Fault:
    return lambda rows: [
        row | {key: change(row[key])} if at % every == 0 and row[key] is not None else row
        for at, row in enumerate(rows)
    ]


def _as_date(value: object) -> tuple[datetime, str] | None:
    for written in ("%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%Y/%m/%d", "%b %d %Y"):
        try:
            return datetime.strptime(str(value), written), written
        except ValueError:
            continue
    return None


def _redated(written: str) -> Callable[[Any], Any]:
    return lambda value: found[0].strftime(written) if (found := _as_date(value)) else value


def _in_cents(value: Any) -> Any:
    return str(round(float(re.sub("[$,]", "", value)) * 100)) if isinstance(value, str) else round(value * 100)


def faults_for(runs: list[list[Row]], rng: random.Random) -> Iterator[tuple[str, Fault]]:
    """Yield one fault of each kind that can happen to these rows, in columns drawn at random."""
    rows = [row for run in runs for row in run]
    keys, fewest = list(rows[0]), min(map(len, runs))
    full = [key for key in keys if all(row[key] is not None for row in rows)]
    key = rng.choice(full)
    one, other = rng.choice(list(combinations(full, 2)))
    yield "swapped columns", lambda rows: [row | {one: row[other], other: row[one]} for row in rows]
    yield (
        "shifted columns",
        lambda rows: [dict(zip(keys, [*list(row.values())[1:], None], strict=True)) for row in rows],
    )
    yield "empty field", _each(key, lambda _: rng.choice(["", None]))
    yield "missing field", lambda rows: [{name: row[name] for name in row if name != key} for row in rows]
    yield "N/A as a value", _each(key, lambda _: "N/A")
    yield "heading row", lambda rows: [{name: name.replace("_", " ").title() for name in keys}, *rows[1:]]
    if dates := [name for name in full if _as_date(rows[0][name])]:
        yield "date format", _each(rng.choice(dates), _redated(rng.choice(["%d %B %Y", "%m-%d-%Y", "%Y%m%d"])))
        if (found := _as_date(rows[0][dates[0]])) and found[1] == "%m/%d/%Y":
            yield "day and month", _each(dates[0], _redated("%d/%m/%Y"))
    if amounts := [name for name in full if all(_NUMBER.fullmatch(str(row[name])) for row in rows)]:
        amount = rng.choice(amounts)
        yield "decimal comma", _each(amount, lambda value: str(value).translate(str.maketrans(",.", ".,")))
        yield "cents for units", _each(amount, _in_cents)
        if not isinstance(rows[0][amount], str):
            yield "number as text", _each(amount, str)
    if fewest >= 2:
        yield "repeated row", lambda rows: [rows[0]] * len(rows)
    if fewest >= 8:
        yield "partly empty", _each(key, lambda _: None, every=2)
        yield "no rows", lambda rows: []
        yield "far fewer rows", lambda rows: rows[: max(1, len(rows) // 12)]
        if varied := [name for name in full if all(len({row[name] for row in run}) > len(run) / 2 for run in runs)]:
            repeated = rng.choice(varied)
            yield "repeated value", lambda rows: [row | {repeated: rows[0][repeated]} for row in rows]


@dataclass
class Score:
    good_runs: int = 0
    false_alarms: list[str] = field(default_factory=list)
    false_incidents: set[tuple[str, str]] = field(default_factory=set)
    """The history and the fingerprint of each false alarm."""
    seeded: Counter[str] = field(default_factory=Counter)
    missed: list[tuple[str, str]] = field(default_factory=list)
    at_once: int = 0
    split: int = 0
    """The faults whose first three runs had more than one fingerprint."""

    @property
    def found(self) -> int:
        return self.seeded.total() - len(self.missed)

    def add(self, name: str, runs: list[list[Row]], layout: Layout, history: int, rng: random.Random) -> None:
        """Show the detector all the runs, of which none is accepted. After `history` of them, try each fault too."""
        baseline = Baseline()
        for at, rows in enumerate(runs):
            if at == history:
                self._seed(name, baseline.to_bytes(), runs[:at], [one for one in runs[at:] if one][:3], layout, rng)
            deviations = baseline.observe(profile_of(completed(layout(rows))))
            self.good_runs += at >= 10
            if deviations:
                self.false_alarms.append(f"{name}, run {at}: {deviations[0]}")
                self.false_incidents.add((name, fingerprint(deviations)))

    def _seed(
        self, name: str, stored: bytes, past: list[list[Row]], runs: list[list[Row]], layout: Layout, rng: random.Random
    ) -> None:
        if sum(map(bool, past)) < 10:
            return
        for kind, fault in faults_for([*past, *runs], rng):
            if all(fault(rows) == rows for rows in runs[:2]):
                continue
            baseline = Baseline.from_bytes(stored)
            found = [baseline.observe(profile_of(completed(layout(fault(rows))))) for rows in runs]
            self.seeded[kind] += 1
            self.at_once += bool(found[0])
            self.split += len({fingerprint(deviations) for deviations in found if deviations}) > 1
            if not any(found[:2]):
                self.missed.append((kind, name))


def score_of_made_up(seed: object, histories: int, later_runs: int) -> Score:
    score = Score()
    for number in range(histories):
        rng = random.Random(f"{seed} {number}")
        size, layout, history = rng.choice(list(SIZES)), rng.choice(list(LAYOUTS)), rng.choice([12, 20, 30, 60])
        runs = list(islice(invoices(rng, size), history + later_runs))
        name = f"history {number} ({size}, {layout}, {history} runs)"
        score.add(name, runs, one_record if size == "one" else LAYOUTS[layout], history, rng)
    return score
