"""Holds the table of Skyvern 1.0.56's block types, which the checks, the simulator, replay and the model's guide read.

`row` defines a row, and `demands` has the demands that several types share. The rows are in a module for each family.
`make conformance` holds the table to real Skyvern.
"""

from . import browser, code, control, files, services
from .row import BlockType, Trait

BLOCKS: dict[str, BlockType] = {
    row.name: row for family in (browser, control, code, services, files) for row in family.ROWS
}


def types_with(trait: Trait) -> frozenset[str]:
    """Return the names of the types that have this trait, or one of these."""
    return frozenset(name for name, row in BLOCKS.items() if row.traits & trait)


BROWSER_TYPES = types_with(Trait.USES_THE_PAGE)
TASK_TYPES = types_with(Trait.IS_A_TASK)
