"""Repairs a workflow, and converts it to the definition that Skyvern stores and to a graph of its blocks."""

from dataclasses import dataclass
from typing import Any

from .limits import DEFAULT_LIMITS, Limits
from .repairs import Repaired, RepairMode, run_repair
from .stored_form.to_stored import converted_definition
from .views.block_graph import BlockNode, block_nodes


@dataclass(frozen=True)
class Conversion(Repaired):
    definition: dict[str, Any] | None = None
    """The definition exactly as Skyvern stores it, or None if errors remain."""
    blocks: tuple[BlockNode, ...] = ()
    """The blocks, depth first. Their positions, like those of the diagnostics, are in the text before repair."""


def convert(
    text: str,
    mode: RepairMode = RepairMode.SAFE,
    workflow_id: str = "",
    *,
    whole: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Conversion:
    result, workflow, locate = run_repair(text, mode, whole=whole, limits=limits)
    if workflow is None:
        return Conversion(**vars(result))
    definition = converted_definition(workflow, workflow_id) if result.valid else None
    return Conversion(**vars(result), definition=definition, blocks=block_nodes(workflow, locate))
