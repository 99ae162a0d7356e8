from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("disabled-engine", Severity.ERROR)
def disabled_engine(workflow: Analysis) -> Iterator[Finding]:
    """The engine ui-tars, which Skyvern refuses unless its server enables it."""
    for block in workflow.blocks:
        if block.data.get("engine") == "ui-tars" and "engine" in block.shape.fields:
            yield Finding(
                block,
                ("engine",),
                f'{block} uses the engine "ui-tars", which Skyvern refuses unless its server enables it',
            )
