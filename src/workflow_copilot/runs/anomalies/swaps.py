"""Finds fields that hold each other's values, among the fields of the same rows."""

import math
import operator
from collections.abc import Iterator, Mapping
from itertools import islice, permutations

from .chances import Moments
from .columns import ABOVE, AS, BELOW, BUCKETS, HEADING, IS, TWICE, WORDS_FIRST, Column
from .compare import EMPTY_FIELD, MIN_RUNS, MOVED_FIELD, OTHER_FORMAT, SWAPPED, Deviation
from .forms import DATE
from .usual import FILLED, PAIRS, Usual

MAX_SUSPECTS = 12
MAX_PAIRS = 64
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
            if other.kind in (OTHER_FORMAT, MOVED_FIELD, EMPTY_FIELD) and (
                is_mutual or not (one.other_id or other.is_weak)
            ):
                one.kind, one.other_id = MOVED_FIELD, other.field_id
                one.is_weak = one.is_weak and not is_mutual
                one.chance *= min(other.chance * 2, 1)
                one.floor = min(one.floor, _BY_COINCIDENCE / (mine.runs + 1))


def swapped(columns: Mapping[str, Column], usual: Mapping[str, Usual], found: list[Deviation]) -> Iterator[Deviation]:
    """Yield the pairs of fields of one family that each look more like the other than like themselves.

    `found` is what else is odd. A field that changed by itself has changed its order among the others too.
    """
    suspects = [name for name, column in columns.items() if name in usual and _is_unlike(column, usual[name])]
    for one, other in islice(_pairs(suspects, columns, usual), MAX_PAIRS):
        if (there := _evidence(columns[one], usual[other], usual[one])) > 0:
            back = _evidence(columns[other], usual[one], usual[other])
            # A likelihood ratio of x has a chance of at most 1/x. Drift in one field alone must not count.
            if (evidence := min(there + back, 3 * there, 3 * back)) > 0:
                floor = _BY_COINCIDENCE / (usual[one].runs + 1)
                chance = math.exp(-evidence) * max(len(suspects) / 2, 1)  # There are more pairs than fields.
                yield Deviation(MOVED_FIELD, one, f"{SWAPPED} {other}", chance, floor, other_id=other)
    changed = {one.field_id for one in found if one.chance < 0.01 and not one.is_weak}
    for name, column in columns.items():
        if name in usual and name not in changed and column.filled:
            yield from (one for one in _out_of_order(name, columns, usual) if one.other_id not in changed)


def _pairs(suspects: list[str], columns: Mapping[str, Column], usual: Mapping[str, Usual]) -> list[tuple[str, str]]:
    """Pair each suspect with the fields that could have taken its place, other suspects first.

    A field whose values vary widely need not look odd when it holds another's, so one suspect is enough.
    """
    parents = {usual[name].parent for name in suspects}
    kinds = {
        name: (one.parent, one.family)
        for name, column in columns.items()
        if column.looks and (one := usual.get(name)) and one.parent in parents and one.bases[FILLED][0] >= MIN_RUNS
    }
    pairs = {
        (min(one, other), max(one, other)): other not in suspects
        for one in sorted(suspects)[:MAX_SUSPECTS]
        for other, kind in kinds.items()
        if one != other and kind == kinds[one]
    }
    return sorted(pairs, key=pairs.__getitem__)


def _out_of_order(name: str, columns: Mapping[str, Column], fields: Mapping[str, Usual]) -> Iterator[Deviation]:
    """Notice that a field which was always below another, as a start is below an end, is now above it."""
    column, usual = columns[name], fields[name]
    for trait, count in column.traits.items():
        if trait[0] not in (BELOW, ABOVE) or usual.share(trait) > 0.005 or count < 0.7 * column.filled:
            continue
        other = trait[1:]
        reverse = (BELOW if trait[0] == ABOVE else ABOVE) + other
        runs = usual.runs_with(reverse)
        if reverse in column.traits or runs < MIN_RUNS or usual.share(reverse) < 0.7 or other not in fields:
            continue
        if usual.family == DATE or _changed_places(column, usual.scale, columns[other], fields[other].scale):
            chance = usual.chance_of(trait, count, column.filled) * 0.1
            floor = _BY_COINCIDENCE * (1 if usual.family == DATE and column.filled >= 8 else 10) / (runs + 1)
            yield Deviation(MOVED_FIELD, name, f"{SWAPPED} {other}", chance, floor, True, other_id=other)


def _changed_places(one: Column, its_scale: Moments | None, other: Column, others_scale: Moments | None) -> bool:
    """Tell whether two fields of numbers are each where the other was, rather than having drifted past each other."""
    if one.scale is None or other.scale is None or not its_scale or not others_scale:
        return False
    if one.filled < 8 and min(its_scale.independence, others_scale.independence) < 0.6:
        return False
    return min(others_scale.chance_of(one.scale, 0.02), its_scale.chance_of(other.scale, 0.02)) > 0.005


def _is_unlike(column: Column, usual: Usual) -> bool:
    """Tell cheaply whether a field's looks are rarer in its history than they tend to be."""
    runs, looks = usual.bases[FILLED][0], usual.looks
    if runs < MIN_RUNS or not column.looks:
        return False
    shares = [(looks.get(look, 0) / runs, count) for look, count in column.looks.items()]
    if sum(count for share, count in shares if share < 0.01) > column.filled / 2:
        return True
    # A look that nearly all values have, such as a number's form, would drown the others.
    constant = sum(share * (share * column.filled + count) / 2 for share, count in shares if share > 0.9)
    expected = sum(map(operator.mul, looks.values(), looks.values())) / runs**2 * column.filled
    return expected - sum(share * count for share, count in shares) > 0.1 * max(expected - constant, 0.01)


def _evidence(column: Column, source: Usual, own: Usual) -> float:
    """Return the log of how much likelier a column's looks are to come from `source` than from its own field."""
    total = 0.0
    for look, count in column.looks.items():
        if look != "w" and (look in source.looks or look in own.looks):  # A zero has only its magnitude.
            total += count * math.log(_chance_of_look(look, source) / _chance_of_look(look, own))
    # Values that are alike within a run, and differ between runs, are not independent.
    correlation = max(_correlation(source), _correlation(own), 0.05)
    values = min(column.filled, 2 * (column.filled - column.traits.get(TWICE, 0)) - 1)
    if own.scale:  # Numbers that drift go where they have not been.
        total *= max(own.scale.independence, 0.3)
    return total / column.filled * values / (1 + (values - 1) * correlation)


def _chance_of_look(look: str, usual: Usual) -> float:
    runs, values, _ = usual.bases[FILLED]
    seen = len(usual.looks) / 2
    unseen = max(seen / (seen + values), 0.5 / (runs + 1))  # As Witten and Bell estimate it.
    total = usual.looks.get(look, 0)
    if look[0] == "m" and look[1:].isdigit():  # A number may well be twice or half of what has been seen.
        total = max(total, *(usual.looks.get(f"m{int(look[1:]) + step}", 0) / 8 for step in (-1, 1)))
    return (1 - unseen) * total / runs + unseen / {"h": BUCKETS, "w": 2}.get(look[0], 12)


def _correlation(usual: Usual) -> float:
    runs, pairs = usual.bases[FILLED][0], usual.bases[PAIRS][0]
    between = sum(total * total for total in usual.looks.values()) / runs**2 / 2
    return (usual.agreement / pairs - between) / (1 - between) if pairs and between < 0.999 else 0
