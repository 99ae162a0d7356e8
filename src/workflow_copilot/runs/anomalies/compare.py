"""Compares one field of a run with what is usual for it, and gives each oddity its chance in a good run."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from workflow_copilot.v1.activity_pb2 import AnomalyKind

from .columns import AS, ASKED, COPY, EMPTY, FAILED, HEADING, IS, PLACEHOLDER, SAME, TWICE, WORDS_FIRST, Column
from .forms import CODE, DATE, FLAG, NUMBER, NUMERAL, RIVALS, TEXT, WORDS_AND_DIGITS
from .usual import FILLED, Usual, among

MIN_RUNS = 10
"""Nothing is said about a field that fewer good runs have had."""

FEW_ROWS, NO_ROWS, LARGER, SMALLER, SAME_FILE, SWAPPED = "few", "none", "larger", "smaller", "same file", "swapped"
"""What can be odd, besides how many values have a trait."""

MOVED_FIELD = AnomalyKind.ANOMALY_KIND_MOVED_FIELD
EMPTY_FIELD = AnomalyKind.ANOMALY_KIND_EMPTY_FIELD
NOT_A_VALUE = AnomalyKind.ANOMALY_KIND_NOT_A_VALUE
OTHER_FORMAT = AnomalyKind.ANOMALY_KIND_OTHER_FORMAT
REPEATED_VALUE = AnomalyKind.ANOMALY_KIND_REPEATED_VALUE
TOO_FEW_ROWS = AnomalyKind.ANOMALY_KIND_TOO_FEW_ROWS
IGNORED_FAILURE = AnomalyKind.ANOMALY_KIND_IGNORED_FAILURE

_TRAITS = {
    FAILED: (IGNORED_FAILURE, 0.005),
    HEADING: (NOT_A_VALUE, 0.001),
    WORDS_FIRST: (NOT_A_VALUE, 0.03),
    PLACEHOLDER: (NOT_A_VALUE, 0.1),
    EMPTY: (EMPTY_FIELD, 0.5),
    SAME: (REPEATED_VALUE, 0.1),
    TWICE: (REPEATED_VALUE, 0.1),
    COPY: (MOVED_FIELD, 0.1),
}
"""The kind of each trait, and the prior chance that a field which has not yet shown it ever does in a good run."""
_NEW_FAMILY, _NEW_FORM = 0.05, 0.3
_SUDDEN, _GRADUAL = 0.005, 0.1
"""The prior chances that good data changes for whole runs: in a way that takes an event, or only drift."""
_DECIMALS = re.compile(r"[.,]99")
_RARE = 0.02
_LEAST_SHARE = 0.15
_LEAST_BITS = 4.5
"""Numbers count as being on another scale if they are this many doublings off. One more digit is 3.3, and two 6.6."""


@dataclass(slots=True)
class Deviation:
    """One way in which a field differs from what is usual."""

    kind: AnomalyKind.ValueType
    field_id: str
    trait: str
    chance: float
    """That of this field being as odd in a good run, if the data has not changed."""
    floor: float
    """The chance that good data has changed in this way. No number of rows makes a run less likely than this."""
    is_new: bool = False
    """Whether no good run has had the trait, and this one has it throughout, or where it tells."""
    count: float = 0
    among: float = 0
    usual: float = 0
    """The usual share of the trait, or number of rows."""
    other_id: str = ""
    """The field whose values this one seems to hold."""
    is_weak: bool = False
    """Whether it counts only if another field bears it out."""
    # The rest is filled in only for a run that stands out.
    block_label: str = ""
    name: str = ""
    usual_form: str = ""
    usual_example: str = ""
    fault: str = ""

    @property
    def key(self) -> str:
        """What is odd and where, in the same words for each run."""
        return f"{self.field_id} {self.trait}"

    @property
    def could_be_meant(self) -> bool:
        """Whether an edit of the block may well have had this in mind."""
        return self.kind == OTHER_FORMAT or self.trait == FEW_ROWS


def deviations_of(field_id: str, column: Column, usual: Usual, settings: Collection[str]) -> Iterator[Deviation]:
    """Yield what is odd about a field, however slightly."""
    if usual.rows and (fewer := _fewer_rows(field_id, column, usual, settings)):
        yield fewer
    for trait, count in column.traits.items():
        tally, runs = usual.traits.get(trait), usual.runs_for(trait)
        if runs < MIN_RUNS or (tally and tally[1] > 0.7 * runs):
            continue
        if trait in _TRAITS:
            found = _more_often(field_id, trait, count, among(column, trait), usual)
        elif tally and tally[0] > 1 and tally[1] > _RARE * runs:
            continue  # It is one of the field's formats.
        elif trait in RIVALS:
            found = _other_style(field_id, trait, column, usual)
        else:
            found = _other_form(field_id, trait, column, usual) if trait.startswith((IS, AS)) else None
        if found:
            yield found
    if column.scale is not None and (rescaled := _other_scale(field_id, column.scale, column, usual)):
        yield rescaled


def _more_often(field_id: str, trait: str, count: int, values: int, usual: Usual) -> Deviation | None:
    share, usual_share, is_new = count / values, usual.share(trait), trait not in usual.traits
    kind, prior = _TRAITS[trait]
    tells_alone = is_new and trait in (FAILED, HEADING, WORDS_FIRST, PLACEHOLDER)
    if not (tells_alone or _is_notable(count, values, usual_share)):
        return None
    if trait == WORDS_FIRST and usual.share(IS + TEXT) > _RARE:
        return None
    floor = _SUDDEN
    if trait == FAILED and share < 0.5:
        prior = 0.1  # Now and then, one item of a loop fails. It is a fault if that goes on.
    elif kind == REPEATED_VALUE:
        runs, total, _ = usual.bases[FILLED]
        is_unique = usual.share(TWICE) < 0.05 and values < 3 * total / runs  # More values repeat more by chance.
        if not ((is_unique and share >= 0.4 and count > 1) or (trait == SAME and share >= 0.9)):
            return None
        floor += usual_share**4  # The fewer values a field has, the likelier is a run with only one.
        if values < 8 and usual.family in (TEXT, DATE):  # A small batch may be one customer's, or one day's.
            floor += 2 * _GRADUAL
    elif trait == COPY:  # Every row has it or none does.
        floor, count, values = _SUDDEN if values >= 8 else _GRADUAL, 1, 1
    elif trait == EMPTY and (rows := usual.rows.get("")):
        # A list that is sometimes short will sometimes be empty.
        if min(rows.lows[-1], rows.level) < 2 and rows.variance > 0.1:
            return None
        kind = TOO_FEW_ROWS
    elif trait == EMPTY:
        if usual_share > _RARE and share < 0.9:  # How often an optional field is filled depends on the data.
            return None
        floor *= 1.5 if is_new and count == values > 2 else 3  # A field can be optional for whole runs.
    chance = usual.chance_of(trait, count, values) * (prior if is_new else 1)
    tells = is_new and (share >= 0.5 or trait in (HEADING, WORDS_FIRST))
    return Deviation(kind, field_id, trait, chance, floor / (usual.runs + 1), tells, count, values, usual_share)


def _is_notable(count: int, values: int, usual_share: float) -> bool:
    """Tell whether enough values have a trait for it to matter, however unlikely a few would be."""
    return count / values >= min(_LEAST_SHARE + 2 * usual_share, 1) or (count > 2 and not usual_share)


def _other_form(field_id: str, trait: str, column: Column, usual: Usual) -> Deviation | None:
    count, runs, is_new = column.traits[trait], usual.runs_for(trait), trait not in usual.traits
    family, _, form = trait[len(IS) :].partition(" ")
    if not _is_notable(count, column.filled, usual.share(trait)) or (form and usual.share(IS + family) <= _RARE):
        return None
    group = f"{AS}{family} " if form else IS
    if not (known := [one for one in usual.traits if one.startswith(group) and one != trait]):
        return None
    # Dates and numerals keep to a convention. Words, codes and fractions change as the data does.
    is_throughout = count >= 0.8 * column.filled and _distinct(column) >= 4
    floor = _GRADUAL
    if form and family in (NUMBER, NUMERAL) and _differs_only_in_having_decimals(trait, known):
        is_weak = not is_throughout or (bool(_DECIMALS.search(trait)) and _is_on_its_scale(column, usual))
    elif form and family in (TEXT, CODE):
        is_settled = len(known) == 1 and usual.share(IS + family) > 1 - _RARE
        is_weak = not is_settled or count < column.filled / 2 or (form == WORDS_AND_DIGITS and not is_throughout)
    elif not form and family in (TEXT, CODE) and usual.family in (TEXT, CODE):
        are_names = len(usual.example) > 4 and usual.share(f"{AS}{CODE} A") > 0.5  # One in capitals looks like a code.
        lost_words = count == column.filled and usual.share(f"{AS}{TEXT} {WORDS_AND_DIGITS}") == 1  # As in May 2025.
        is_weak = len(known) > 1 or are_names or (family == CODE and not (is_throughout or lost_words))
    else:
        floor, is_weak = _SUDDEN, False
    chance = usual.chance_of(trait, count, column.filled) * ((_NEW_FORM if form else _NEW_FAMILY) if is_new else 1)
    tells = is_new and count >= column.filled / 2
    return Deviation(
        OTHER_FORMAT, field_id, trait, chance, floor / (runs + 1), tells, count, column.filled, is_weak=is_weak
    )


def _differs_only_in_having_decimals(trait: str, known: list[str]) -> bool:
    alike = [one for one in known if _DECIMALS.sub("", one) == _DECIMALS.sub("", trait)]
    return bool(alike) and not (_DECIMALS.search(trait) and any(map(_DECIMALS.search, alike)))


def _is_on_its_scale(column: Column, usual: Usual) -> bool:
    return bool(usual.scale and column.scale is not None and abs(column.scale - usual.scale.last) <= 1)


def _distinct(column: Column) -> int:
    return column.filled - column.traits.get(TWICE, 0)


def _other_style(field_id: str, style: str, column: Column, usual: Usual) -> Deviation | None:
    runs = usual.runs_with(RIVALS[style])
    if runs < 3 or style in usual.traits or column.traits.get(RIVALS[style], 0) > column.traits[style]:
        return None
    count = column.traits[style]
    return Deviation(OTHER_FORMAT, field_id, style, 0, _SUDDEN / (runs + 1), True, count, column.filled)


def _other_scale(field_id: str, scale: float, column: Column, usual: Usual) -> Deviation | None:
    before = usual.scale
    if not before or before.runs < MIN_RUNS:
        return None
    if min(abs(scale - before.mean), abs(scale - before.level)) < _LEAST_BITS - 1:
        return None
    runs, _, inverses = usual.bases[FILLED]
    spread = max(1, runs / inverses / column.filled)  # The mean of fewer values varies more.
    trait, chance = LARGER if scale > before.mean else SMALLER, before.chance_of(scale, 0.1, spread)
    form = usual.commonest(AS)
    whole = _DECIMALS.sub("", form)
    if trait == LARGER and whole != form and column.traits.get(whole) == column.filled:
        chance *= usual.chance_of(whole, column.filled, column.filled)  # Cents have no decimals.
    elif abs(scale - before.mean) < _LEAST_BITS or before.lows[0] - 1 <= scale <= before.high + 1:
        return None
    floor = (_SUDDEN if _distinct(column) > 2 and before.variance < 1 else _GRADUAL) / (runs + 1)
    return Deviation(OTHER_FORMAT, field_id, trait, chance, floor, count=2 ** min(abs(scale - before.mean), 60))


def _fewer_rows(field_id: str, column: Column, usual: Usual, settings: Collection[str]) -> Deviation | None:
    rows, before = rows_of(column, usual), usual.rows[""]
    if rows is None or before.runs < MIN_RUNS or ASKED in column.traits:
        return None
    for setting in settings:  # An input that decides the size lets the run be compared with its like.
        alike = usual.rows.get(setting)
        if alike and alike.runs >= MIN_RUNS / 2 and alike.variance < before.variance / 4:
            before = alike
    typical, (least, next_least) = min(before.mean, before.level) ** 2, (low**2 for low in before.lows)
    if not next_least or rows > next_least / 2 or (rows and (rows > typical / 3 or typical < 5)) or typical < 2:
        return None
    # The count has been sinking, and did not drop.
    if rows >= before.last**2 / 2 > 0 or typical < min(8, before.mean**2 / 2):
        return None
    # The roots of counts are close to normal. One row more makes it the chance of this many or fewer.
    chance = before.chance_of(min(math.sqrt(rows + 1), before.mean), 0.1)
    if not least or rows > least / 2:  # One good run had as few.
        chance = max(chance, 1 / before.runs)
    elif rows:  # Where counts swing upwards, that tail is too wide. Few runs set a new low, and fewer go far below.
        chance = min(chance, ((rows + 1) / (least + 1)) ** 2 / (before.runs + 1))
    elif round(least) >= 3 and least >= typical / 2:  # A steady count does not fall to nothing by chance.
        chance = 0
    if rows:  # A slow day gives few rows, and all the more so where the count swings.
        floor = (2 * _SUDDEN if before.variance < 0.1 else _GRADUAL) / (usual.runs + 1)
    else:  # A search that finds little for some inputs finds nothing for others.
        floor = (2 * _GRADUAL if settings and least < typical / 2 else _SUDDEN) / (usual.runs + 1)
    trait, is_new = FEW_ROWS if rows else NO_ROWS, 4 * max(rows, 1) <= least
    is_new |= not rows and round(least) >= max(typical / 4, 2)  # No good run came close to being empty.
    return Deviation(TOO_FEW_ROWS, field_id, trait, chance, floor, is_new, rows, usual=typical)


def may_follow_inputs(deviation: Deviation, usual: Usual) -> bool:
    """Tell whether other inputs could explain a deviation. None makes words of dates, or one id of many."""
    if deviation.kind == REPEATED_VALUE:
        return bool(deviation.usual)
    if deviation.kind == OTHER_FORMAT and deviation.trait.startswith(IS):
        return deviation.trait != IS + TEXT or usual.family not in (DATE, NUMBER, NUMERAL)
    return deviation.kind in (TOO_FEW_ROWS, OTHER_FORMAT, EMPTY_FIELD)


def is_a_models_way(deviation: Deviation, usual: Usual, *, is_missing: bool) -> bool:
    """Tell whether a deviation may only show that a model wrote the same data as code usually does."""
    trait = deviation.trait
    if deviation.kind == OTHER_FORMAT and trait.startswith(IS):
        families = {trait.removeprefix(IS), usual.family}
        return families <= {NUMBER, NUMERAL} or FLAG in families
    if deviation.kind == OTHER_FORMAT:
        return trait not in (LARGER, SMALLER)
    if deviation.kind == EMPTY_FIELD and is_missing:  # Code may add fields. If one is needed, its reader shows that.
        return True
    if deviation.kind == EMPTY_FIELD or trait == PLACEHOLDER:  # Each has its own way to say that there is no value.
        share = usual.share(PLACEHOLDER if trait == EMPTY else EMPTY)
        return share > 0 and deviation.count / deviation.among <= share + 0.5
    return trait == SAME_FILE  # The path differs, which would be taken for other inputs.


def rows_of(column: Column, usual: Usual) -> float | None:
    """Return a field's number of rows, which is 0 if nothing stands where its list does in other runs."""
    return 0 if column.rows is None and usual.rows and column.traits.get(EMPTY) == column.count else column.rows
