"""Code, right and wrong, that stands in for all the model-driven blocks of a flow.

A flow's file in variants/ starts with `base`: right code, in named steps. Every other entry is a variant, and gives
only what differs. `STEP` replaces that step, and `before_STEP` goes in front of it. The name of a variant whose
result turns on the site's style sheets ends in `_by_css`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from conformance.page_replay.flows import Flow

BASE = "base"


@dataclass(frozen=True)
class Variant:
    name: str
    code: str

    @property
    def turns_on_styles(self) -> bool:
        return self.name.endswith("_by_css")


def variants_of(flow: Flow) -> list[Variant]:
    """Return a flow's variants, with the base first."""
    entries = yaml.safe_load((Path(__file__).with_name("variants") / f"{flow.variants or flow.name}.yaml").read_text())
    places = [place for step in entries[BASE] for place in (f"before_{step}", step)]
    variants = []
    for name, changes in entries.items():
        steps = entries[BASE] | changes
        # A step that the base does not have raises ValueError.
        variants.append(
            Variant(name, "".join(steps[place].rstrip() + "\n" for place in sorted(steps, key=places.index)))
        )
    return variants


def sample(by_flow: Sequence[Sequence[Variant]], count: int | None) -> list[Sequence[Variant]]:
    """Choose about `count` variants, evenly spaced and with each flow's base, or all if it is None."""
    total = sum(map(len, by_flow))
    return [variants[:: max(1, total // (count or total))] for variants in by_flow]
