"""What one field looked like in the good runs. Each run counts once, however many values it had."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from operator import add

from .chances import Moments, chance_of_count
from .columns import AS, EMPTY, FAILED, HEADING, IS, PLACEHOLDER, SAME, TWICE, WORDS_FIRST, Column

MOST_RUNS = 256
"""When a field has been seen in this many runs, they count half. So the baseline follows slow change."""
MAX_TRAITS = 48
MAX_LOOKS = 128
MAX_SETTINGS = 32
LEAST_CORRELATION = 0.1
"""The values of one run are never taken to be more independent than this, whatever the history suggests."""

ALL, FILLED, PAIRS = 0, 1, 2
_AMONG = dict.fromkeys((EMPTY, PLACEHOLDER, HEADING, WORDS_FIRST, FAILED), ALL) | {SAME: PAIRS, TWICE: PAIRS}


def among(column: Column, trait: str) -> int:
    """Return how many of a column's values could have a trait."""
    return (column.count, column.filled, column.filled - 1)[_AMONG.get(trait, FILLED)]


@dataclass(slots=True)
class Usual:
    parent: str = ""
    name: str = ""
    example: str = ""
    bases: list[list[float]] = field(default_factory=lambda: [[0, 0, 0], [0, 0, 0], [0, 0, 0]])
    """For ALL, FILLED and PAIRS: the runs that had any, the sum of their numbers, and the sum of one over those."""
    traits: dict[str, list[float]] = field(default_factory=dict)
    """For each trait: the runs that had it, and the sums of its share in them and of that share's square."""
    looks: dict[str, float] = field(default_factory=dict)
    """The sum of each look's share."""
    agreement: float = 0
    """The sum over runs of the chance that two values have the same look."""
    rows: dict[str, Moments] = field(default_factory=dict)
    """The square root of the number of rows: in all runs, under "", and in those with each setting."""
    scale: Moments | None = None
    file: str = ""

    @property
    def runs(self) -> float:
        return self.bases[ALL][0]

    def runs_for(self, trait: str) -> float:
        """Count the runs that could have had a trait."""
        return self.bases[_AMONG.get(trait, FILLED)][0]

    def runs_with(self, trait: str) -> float:
        return self.traits[trait][0] if trait in self.traits else 0

    def share(self, trait: str) -> float:
        return self.traits[trait][1] / self.runs_for(trait) if trait in self.traits else 0

    def commonest(self, prefix: str) -> str:
        """Return the commonest trait that begins with `prefix`, or ""."""
        return max((one for one in self.traits if one.startswith(prefix)), key=self.share, default="")

    @property
    def family(self) -> str:
        return self.commonest(IS).removeprefix(IS)

    def chance_of(self, trait: str, count: int, values: int) -> float:
        """Return the chance that at least `count` of so many values have a trait."""
        runs, total, inverses = self.bases[_AMONG.get(trait, FILLED)]
        _, shares, squares = self.traits.get(trait, (0, 0, 0))
        share, single = shares / runs, inverses / runs
        # A field that tends to have one value throughout a run gives one piece of evidence, not many.
        correlation = max(LEAST_CORRELATION, self.share(SAME) ** 2)
        if 0 < share < 1 and single < 0.9:  # How much more the share varies between runs than chance would make it.
            excess = (squares / runs - share * share) / (share * (1 - share)) - single
            correlation = max(correlation, excess / (1 - single) + 1 / runs)
        independent = total / (1 + (total / runs - 1) * self.share(SAME) ** 2)
        return chance_of_count(count, values, (share * independent + 0.5) / (independent + 1), correlation)

    def learn(self, column: Column) -> None:
        if self.runs >= MOST_RUNS:
            self._halve()
        self.parent, self.name = column.parent, column.name or self.name
        sizes = (column.count, column.filled, column.filled - 1)
        for base, size in zip(self.bases, sizes, strict=True):
            if size > 0:
                base[:] = base[0] + 1, base[1] + size, base[2] + 1 / size
        for trait, count in column.traits.items():
            share = count / max(sizes[_AMONG.get(trait, FILLED)], count)
            if tally := self.traits.get(trait):
                tally[:] = tally[0] + 1, tally[1] + share, tally[2] + share * share
            elif len(self.traits) < MAX_TRAITS or not trait.startswith(AS):
                self.traits[trait] = [1, share, share * share]
        looks, filled, pairs = self.looks, column.filled, 0
        for look, count in column.looks.items():
            pairs += count * (count - 1)
            if look in looks or len(looks) < MAX_LOOKS:
                looks[look] = looks.get(look, 0) + count / filled
        if pairs:
            self.agreement += pairs / (filled * (filled - 1)) / 2  # Each value has two looks.
        if column.scale is not None:
            self.scale = self.scale or Moments()
            self.scale.add(column.scale, MOST_RUNS)
        if filled:
            self.example = column.example

    def add_absences(self, parent: "Usual") -> None:
        """Count a field that is new as missing from the records that its parent has had."""
        if runs := parent.bases[FILLED][0]:
            self.bases[ALL], self.traits[EMPTY] = list(parent.bases[FILLED]), [runs, runs, runs]

    def absorb(self, other: "Usual") -> None:
        """Take another field's history as part of this one's, so that what either held is usual here."""
        self.bases = [list(map(add, mine, theirs)) for mine, theirs in zip(self.bases, other.bases, strict=True)]
        for trait, tally in other.traits.items():
            self.traits[trait] = list(map(add, tally, self.traits.get(trait, (0, 0, 0))))
        for look, total in other.looks.items():
            self.looks[look] = self.looks.get(look, 0) + total
        self.agreement, self.scale = self.agreement + other.agreement, None

    def learn_rows(self, rows: float, settings: Collection[str]) -> None:
        for setting in ("", *settings):
            if setting in self.rows or len(self.rows) < MAX_SETTINGS:
                self.rows.setdefault(setting, Moments()).add(math.sqrt(rows), MOST_RUNS)

    def _halve(self) -> None:
        self.bases = [[number / 2 for number in base] for base in self.bases]
        self.traits = {name: [one / 2 for one in tally] for name, tally in self.traits.items() if tally[0] > 0.1}
        self.looks = {look: total / 2 for look, total in self.looks.items() if total > 0.01}
        self.agreement /= 2
