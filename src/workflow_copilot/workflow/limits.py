"""Defines the limits on the size of a workflow."""

from dataclasses import dataclass

# Code that walks a tree recurses once or twice per level, so no setting may go past what the stack holds.
DEPTH_CEILING = 200


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 1024 * 1024
    max_blocks: int = 5000
    max_depth: int = 64
    max_nodes: int = 500_000
    """The most YAML nodes, counted after aliases are expanded."""

    @property
    def max_expanded_bytes(self) -> int:
        """The most text that aliases, or the parameters embedded in a converted definition, may expand to."""
        return 16 * self.max_bytes


DEFAULT_LIMITS = Limits()
