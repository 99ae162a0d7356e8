"""Finds fields that hold each other's values, among the fields of the same rows."""

import math
import operator
from collections.abc import Iterator, Mapping
from itertools import combinations, permutations

from .columns import ABOVE, AS, BELOW, BUCKETS, HEADING, IS, TWICE, WORDS_FIRST, Column
from .compare import EMPTY_FIELD, MIN_RUNS, MOVED_FIELD, OTHER_FORMAT, SWAPPED, Deviation
from .forms import DATE
from .usual import FILLED, PAIRS, Usual

MAX_SUSPECTS = 12
_BY_COINCIDENCE = 0.005
"""The prior chance that good data changes in two fields at once, in a way that looks like a swap."""


def corroborate(found: list[Deviation], usual: Mapping[str, Usual]) -> None:
    """Strengthen the deviations that one cause explains together: a moved column, or a row of headings."""
    for one, other in permutations(found[: 2 * MAX_SUSPECTS], 2):
        mine, theirs = usual[one.field_id], usual[other.field_id]
        if one.field_id == other.field_id or mine.parent != theirs.parent:
            continue
        if {one.trait, other.trait} <= {HEADING, WORDS_FIRST}:
            one.chance = min(one.chance, one.chance * other.chance * 10)
        elif one.trait.startswith((IS, AS)) and theirs.share(one.trait) > 0.5 and one.count >= one.among / 2:
            is_mutual = mine.share(other.trait) > 0.5
            if other.kind in (OTHER_FORMAT, MOVED_FIELD, EMPTY_FIELD) and (is_mutual or not one.other_id):
                one.kind, one.other_id = MOVED_FIELD, other.field_id
                one.is_weak = one.is_weak and not is_mutual
                one.chance *= min(other.chance * 2, 1)
                one.floor = min(one.floor, _BY_COINCIDENCE / (mine.runs + 1))


def swapped(columns: Mapping[str, Column], usual: Mapping[str, Usual], found: list[Deviation]) -> Iterator[Deviation]:
    """Yield the pairs of fields of one family that each look more like the other than like themselves.

    `found` is what else is odd. A field that changed by itself has changed its order among the others too.
    """
    suspects = [name for name, column in columns.items() if name in usual and _is_unlike(column, usual[name])]
    for one, other in combinations(sorted(suspects)[:MAX_SUSPECTS], 2):
        if usual[one].parent == usual[other].parent and usual[one].family == usual[other].family:
            there = _evidence(columns[one], usual[other], usual[one])
            back = _evidence(columns[other], usual[one], usual[other])
            # A likelihood ratio of x has a chance of at most 1/x. Drift in one field alone must not count.
            if (evidence := min(there + back, 3 * there, 3 * back)) > 0:
                floor = _BY_COINCIDENCE / (usual[one].runs + 1)
                yield Deviation(MOVED_FIELD, one, f"{SWAPPED} {other}", math.exp(-evidence), floor, other_id=other)
    changed = {one.field_id for one in found if one.chance < 0.01 and not one.is_weak}
    for name, column in columns.items():
        if name in usual and name not in changed:
            yield from (one for one in _out_of_order(name, column, usual[name]) if one.other_id not in changed)


def _out_of_order(name: str, column: Column, usual: Usual) -> Iterator[Deviation]:
    """Notice that a field which was always below another, as a start is below an end, is now above it."""
    for trait, count in column.traits.items():
        if trait[0] in (BELOW, ABOVE) and usual.share(trait) < 0.005 and count >= 0.7 * column.filled:
            other = trait[1:]
            reverse = (BELOW if trait[0] == ABOVE else ABOVE) + other
            runs = usual.runs_with(reverse)
            if reverse not in column.traits and runs >= MIN_RUNS and usual.share(reverse) > 0.7:
                chance = usual.chance_of(trait, count, column.filled) * 0.1
                is_sure = usual.family == DATE and column.filled >= 8  # Series of numbers do cross.
                floor = _BY_COINCIDENCE * (1 if is_sure else 10) / (runs + 1)
                yield Deviation(MOVED_FIELD, name, f"{SWAPPED} {other}", chance, floor, True, other_id=other)


def _is_unlike(column: Column, usual: Usual) -> bool:
    """Tell cheaply whether a field's looks are rarer in its history than they tend to be."""
    runs, looks = usual.bases[FILLED][0], usual.looks
    if runs < MIN_RUNS or not column.looks:
        return False
    shares = [(looks.get(look, 0) / runs, count) for look, count in column.looks.items()]
    if sum(count for share, count in shares if share < 0.01) > column.filled / 2:
        return True
    expected = sum(map(operator.mul, looks.values(), looks.values())) / runs**2
    return sum(share * count for share, count in shares) < 0.9 * expected * column.filled


def _evidence(column: Column, source: Usual, own: Usual) -> float:
    """Return the log of how much likelier a column's looks are to come from `source` than from its own field."""
    total = 0.0
    for look, count in column.looks.items():
        if look in source.looks or look in own.looks:
            total += count * math.log(_chance_of_look(look, source) / _chance_of_look(look, own))
    # Values that are alike within a run, and differ between runs, are not independent.
    correlation = max(_correlation(source), _correlation(own), 0.05)
    values = min(column.filled, 2 * (column.filled - column.traits.get(TWICE, 0)) - 1)
    return total / column.filled * values / (1 + (values - 1) * correlation)


def _chance_of_look(look: str, usual: Usual) -> float:
    runs, values, _ = usual.bases[FILLED]
    seen = len(usual.looks) / 2
    unseen = max(seen / (seen + values), 0.5 / (runs + 1))  # As Witten and Bell estimate it.
    return (1 - unseen) * usual.looks.get(look, 0) / runs + unseen / {"h": BUCKETS, "w": 2}.get(look[0], 12)


def _correlation(usual: Usual) -> float:
    runs, pairs = usual.bases[FILLED][0], usual.bases[PAIRS][0]
    between = sum(total * total for total in usual.looks.values()) / runs**2 / 2
    return (usual.agreement / pairs - between) / (1 - between) if pairs and between < 0.999 else 0
