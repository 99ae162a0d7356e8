"""Counts the traits of the values that one field has in one run. No value is kept."""

import math
import operator
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations, repeat
from typing import Any

from . import forms
from .forms import CODE, DATE, FLAG, LIST, NUMBER, NUMERAL, OBJECT, TEXT, Form

EMPTY, PLACEHOLDER, HEADING, WORDS_FIRST, FAILED = "empty", "placeholder", "heading", "words first", "failed"
"""Traits that are counted among all of a field's values."""
SAME, TWICE = "same", "twice"
"""How many values repeat the commonest one, and how many repeat any."""
COPY, ASKED = "copy", "asked"
"""The field equals the one beside it in every row; the list is as long as an input says."""
IS, AS, BELOW, ABOVE = "is:", "as:", "<", ">"
"""Prefixes: of a family, of a family and a form, and of the id of a field that is compared with this one."""

BUCKETS = 64
"""Texts are hashed into so few buckets that a bucket does not say what the text was."""
READ_CHARS = 120
MAX_FORMS = 8
MAX_ORDERED = 6

_WHOLE, _FRACTION, _ZERO = Form(NUMBER, "9"), Form(NUMBER, "9.99"), Form(NUMBER)
_OTHERS = {bool: Form(FLAG), list: Form(LIST), dict: Form(OBJECT)}
_SEPARATORS = re.compile(r"[\W_]+")
_HASHES = [f"h{bucket}" for bucket in range(BUCKETS)]


@dataclass(slots=True)
class Column:
    """One field in one run."""

    parent: str = ""
    name: str = ""
    """Its path, unless a key in that may be data."""
    count: int = 0
    """How many values were read, with those that are empty or missing."""
    filled: int = 0
    records: int = 0
    """How many of the values are objects or rows whose fields were read."""
    traits: dict[str, int] = field(default_factory=dict)
    looks: dict[str, int] = field(default_factory=dict)
    """Traits that vary freely, and only serve to tell two fields apart. The first letter says what each measures."""
    rows: float | None = None
    """The mean length of its lists."""
    scale: float | None = None
    """The mean binary logarithm of its numbers, to the nearest quarter."""
    example: str = ""
    file: str = ""
    """Part of the checksum of its only file."""


@dataclass(slots=True)
class Reading:
    """A column with its values, while its run is being read."""

    column: Column
    values: list[Any]
    is_nested: bool = False
    family: str = ""
    ranks: dict[Any, float] = field(default_factory=dict)
    """A number by which to order each number or date."""


Reader = Callable[[list[Any], str], Reading]
"""`read` or `skim`."""


def bucket_of(text: str, buckets: int) -> int:
    return (zlib.crc32(text.encode(errors="replace")) * 2654435761 >> 8) % buckets


def skim(values: list[Any], key: str) -> Reading:
    """Take a field's values, without counting their traits."""
    return Reading(Column(count=len(values)), values, not {list, dict}.isdisjoint(map(type, values)))


def read(values: list[Any], key: str) -> Reading:
    """Count the traits of a field's values. `key` is its name, which a heading would repeat."""
    reading = skim(values, key)
    traits = reading.column.traits
    found: dict[Form, dict[Any, int]] = {}
    counts: dict[Any, int] = {}
    heading, first, last = _heading_of(key[:READ_CHARS]), None, None
    for value in values:
        kind, form, trait = type(value), None, EMPTY
        if kind is str:
            if text := value.strip()[:READ_CHARS]:
                form = forms.form_of(forms.mask_of(text))
                if form.size:  # It is no number or date.
                    if (lower := text.lower()) in forms.PLACEHOLDERS:
                        form, trait = None, PLACEHOLDER
                    elif heading and lower[0] == heading[0] and _SEPARATORS.sub("", lower) == heading:
                        form, trait = None, HEADING
        elif kind is int or kind is float:
            if abs(value) < 1e300:
                form = _ZERO if not value else _FRACTION if value % 1 else _WHOLE
            else:
                trait = PLACEHOLDER
        elif value or kind is bool:
            form, value = _OTHERS[kind], None
        if form is None:
            traits[trait] = traits.get(trait, 0) + 1
        else:
            if form is not last:
                first, last, counts = first or form, form, found.setdefault(form, {})
            counts[value] = counts.get(value, 0) + 1
    if first:
        if first.family == TEXT and _is_a_heading(first, found):
            traits[WORDS_FIRST] = 1
            del found[first]
        _count_forms(reading, found)
    return reading


@lru_cache(maxsize=1024)
def _heading_of(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()


@lru_cache(maxsize=1024)
def _magnitude(log: float, is_negative: bool) -> str:
    return f"m{'n' * is_negative}{log + 1:.0f}"


def _is_a_heading(first: Form, found: dict[Form, dict[Any, int]]) -> bool:
    """Tell whether the first value alone is in words, above numbers, dates or codes."""
    others = [form for form in found if form != first]
    is_alone = sum(found[first].values()) == 1 and first.form == "words"
    return is_alone and bool(others) and all(form.family != TEXT and form.form != "A" for form in others)


def _count_forms(reading: Reading, found: dict[Form, dict[Any, int]]) -> None:
    column, traits, looks = reading.column, reading.column.traits, reading.column.looks
    dates: dict[str, list[str]] = {}
    repeats: list[int] = []
    most, scaled, logs = 0, 0, 0.0
    for form, counts in found.items():
        family, total = form.family, sum(counts.values())
        column.filled += total
        if total > most:
            most, reading.family, column.example = total, family, form.example
        traits[IS + family] = traits.get(IS + family, 0) + total
        if form.form and ((trait := f"{AS}{family} {form.form}") in traits or len(traits) < MAX_FORMS + 6):
            traits[trait] = traits.get(trait, 0) + total
        if form.style:
            traits[form.style] = traits.get(form.style, 0) + total
        if None not in counts:
            repeats += counts.values()
        if family in (NUMBER, NUMERAL):
            looks["w" + form.form] = looks.get("w" + form.form, 0) + total
            for value, count in counts.items():
                number = value if family == NUMBER else forms.number_in(value.strip()[:READ_CHARS], form)
                reading.ranks[value], look = number, "m"
                if number:
                    log = math.log2(abs(number))
                    scaled, logs, look = scaled + count, logs + log * count, _magnitude(log // 1, number < 0)
                looks[look] = looks.get(look, 0) + count
        elif family == DATE:
            dates.setdefault(form.form, []).extend(text for text in counts if len(text) <= READ_CHARS)
        elif form.size:
            looks["s" + form.size] = looks.get("s" + form.size, 0) + total
            for value, count in counts.items():
                text = value[:READ_CHARS].encode(errors="replace")  # Of a code, only the letters tell its kind.
                look = _HASHES[zlib.crc32(text.translate(None, b"0123456789") if family == CODE else text) % BUCKETS]
                looks[look] = looks.get(look, 0) + count
    for written, texts in dates.items():
        style, ranks = forms.read_dates(texts, written) if texts else ("", {})
        reading.ranks |= ranks
        if style:
            traits[style] = len(texts)
    if scaled:
        column.scale = round(logs / scaled * 4) / 4
    if (total := sum(repeats)) > len(repeats):
        traits[SAME], traits[TWICE] = max(repeats) - 1, total - len(repeats)


def relate(readings: dict[str, Reading]) -> None:
    """Count how the fields of the same rows compare with each other. They are keyed by their ids."""
    seen: dict[tuple[Any, ...], Column] = {}
    ordered: dict[bool, list[tuple[str, Column, list[float], list[float]]]] = {True: [], False: []}
    for field_id, reading in sorted(readings.items()):
        column, is_date = reading.column, reading.family == DATE
        varies = column.filled - column.traits.get(TWICE, 0) >= 3 and not reading.is_nested
        if varies and (other := seen.setdefault(tuple(reading.values), column)) is not column:
            column.traits[COPY] = other.traits[COPY] = column.filled
        if reading.ranks and not reading.is_nested and len(ordered[is_date]) < MAX_ORDERED:
            ranks = list(map(reading.ranks.get, reading.values, repeat(math.nan)))
            # Two series that are about to cross come close first. Counting that as a tie shows that they may.
            ordered[is_date].append((field_id, column, ranks, ranks if is_date else [x + abs(x) / 50 for x in ranks]))
    for group in ordered.values():
        for (_, column, ranks, raised), (other_id, _, others, others_raised) in combinations(group, 2):
            if below := sum(map(operator.lt, raised, others)):
                column.traits[BELOW + other_id] = below
            if above := sum(map(operator.lt, others_raised, ranks)):
                column.traits[ABOVE + other_id] = above
