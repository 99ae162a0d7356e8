"""Notices an output with no rows or no data at all, whatever its fields are called.

This is all that the earlier runs of a block still say once its prompt is reworded, if no schema fixes its fields.
"""

from collections.abc import Mapping

from .columns import EMPTY, IS, Column
from .compare import EMPTY_FIELD, NO_ROWS, TOO_FEW_ROWS, Deviation
from .fields import ROOT
from .forms import LIST, OBJECT
from .usual import Usual

ANY_DATA = "any"
"""The id of the field that stands for a whole output."""

_ROWS = "rows"
_CONTAINERS = (IS + LIST, IS + OBJECT)


def summed_up(columns: Mapping[str, Column]) -> dict[str, Column]:
    """Reduce a block's columns to that one field, or to none if its output was not read."""
    if ROOT not in columns:
        return {}
    traits = {}
    if not any(trait.startswith(IS) and trait not in _CONTAINERS for one in columns.values() for trait in one.traits):
        traits[EMPTY] = 1
    # Skyvern lists a task's files even if it is to download none.
    lengths = [one.rows for one in columns.values() if one.parent and (one.rows or one.name != "downloaded_files")]
    if lists := [rows for rows in (columns[ROOT].rows, *lengths) if rows is not None]:
        traits[_ROWS if any(lists) else NO_ROWS] = 1
    return {ANY_DATA: Column(count=1, filled=1, traits=traits)}


def deviations_of(column: Column, usual: Usual) -> list[Deviation]:
    """Report that an output lacks what every good run had."""
    floor = 0.005 / usual.runs
    if NO_ROWS in column.traits and usual.runs_with(_ROWS) == usual.runs:
        return [Deviation(TOO_FEW_ROWS, ANY_DATA, NO_ROWS, 0, floor, True)]
    if EMPTY in column.traits and EMPTY not in usual.traits:
        return [Deviation(EMPTY_FIELD, ANY_DATA, EMPTY, 0, floor, True, 1, 1)]
    return []
