"""Tells faults apart, so that each makes one incident, and picks what to say of each field."""

import hashlib
from collections.abc import Iterable
from itertools import combinations

from . import compare
from .columns import AS, EMPTY, HEADING, SAME, TWICE, WORDS_FIRST
from .compare import FEW_ROWS, LARGER, SMALLER, SWAPPED, Deviation
from .forms import NUMBER, NUMERAL, RIVALS

Symptoms = dict[str, list[str]]
"""What is odd about each field of the first block that is wrong."""

_ALIKE = {TWICE: SAME, WORDS_FIRST: HEADING}
_WHOLE = (f"{AS}{NUMBER} 9", f"{AS}{NUMERAL} 9")


def fingerprint(deviations: list[Deviation]) -> str:
    """Return the key of a run's incident. It is the same for each run with the same fault."""
    return f"data:{deviations[0].fault}"


def symptoms_of(deviations: Iterable[Deviation]) -> Symptoms:
    symptoms: dict[str, set[str]] = {}
    for one in deviations:
        trait = FEW_ROWS if one.kind == compare.TOO_FEW_ROWS else _ALIKE.get(one.trait, one.trait)
        symptoms.setdefault(one.field_id, set()).add(trait)
        if one.other_id:
            symptoms[one.field_id].add(f"{SWAPPED} {one.other_id}")
        if trait.startswith(SWAPPED):
            symptoms.setdefault(one.other_id, set()).add(f"{SWAPPED} {one.field_id}")
    # Another format may bring another style with it, but a change of style alone is a fault of its own.
    return {name: sorted(traits - RIVALS.keys() or traits) for name, traits in sorted(symptoms.items())}


def identify(label: str, symptoms: Symptoms, known: dict[str, Symptoms]) -> str:
    """Return the id of the known fault that has these symptoms, or else a new id. No run need show all of them."""
    for fault, earlier in known.items():
        shared = sum(not {*traits}.isdisjoint(earlier.get(name, ())) for name, traits in symptoms.items())
        fewer, more = sorted((len(symptoms), len(earlier)))
        # Columns that change places beside a known fault are news, which its incident would hide if it is muted.
        if shared > fewer / 2 and shared >= more / 3 and not _has_a_swap(symptoms, outside=earlier):
            return fault
    return hashlib.sha256(ascii([label, symptoms]).encode()).hexdigest()[:32]


def _has_a_swap(symptoms: Symptoms, outside: Symptoms) -> bool:
    """Tell whether two fields hold each other's values, of which `outside` has neither."""
    others = {name: traits for name, traits in symptoms.items() if name not in outside}
    return any(f"{SWAPPED} {a}" in others[b] and f"{SWAPPED} {b}" in others[a] for a, b in combinations(others, 2))


def most_telling(deviations: Iterable[Deviation]) -> list[Deviation]:
    """Keep, for each field, the deviation that explains its others."""
    best: dict[str, Deviation] = {}
    for one in sorted(deviations, key=_rank):
        best.setdefault(one.field_id, one)
    return list(best.values())


def _rank(deviation: Deviation) -> tuple[bool, ...]:
    kind, trait = deviation.kind, deviation.trait
    return (
        kind != compare.IGNORED_FAILURE,
        kind != compare.TOO_FEW_ROWS,
        kind == compare.TOO_FEW_ROWS and trait == EMPTY,
        not (kind == compare.REPEATED_VALUE and deviation.name.endswith("checksum")),  # It explains a file's name.
        kind != compare.MOVED_FIELD,
        kind != compare.NOT_A_VALUE,
        kind == compare.REPEATED_VALUE,
        trait in RIVALS,
        trait in _WHOLE,
        trait in (LARGER, SMALLER),
    )
