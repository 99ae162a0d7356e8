"""Repairs a workflow, and gives it in the forms that other programs want: converted, and as a typed graph."""

from dataclasses import dataclass
from typing import Any

from .limits import DEFAULT_LIMITS, Limits
from .repairs import Repaired, RepairMode, run_repair
from .stored_form.to_stored import converted_definition
from .views.block_graph import BlockNode, block_nodes


@dataclass(frozen=True)
class Conversion(Repaired):
    definition: dict[str, Any] | None = None
    """In Skyvern's exact shape. None if errors are left."""
    blocks: tuple[BlockNode, ...] = ()
    """Depth first. Their ranges, like those of the diagnostics, are in the text that was sent."""


def convert(
    text: str,
    mode: RepairMode = RepairMode.SAFE,
    workflow_id: str = "",
    *,
    whole: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Conversion:
    result, workflow, locate = run_repair(text, mode, whole=whole, positions_in_result=False, limits=limits)
    if workflow is None:
        return Conversion(**vars(result))
    definition = converted_definition(workflow, workflow_id) if result.valid else None
    return Conversion(**vars(result), definition=definition, blocks=block_nodes(workflow, locate))
