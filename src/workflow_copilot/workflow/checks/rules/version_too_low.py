from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("version-too-low", Severity.ERROR)
def version_too_low(workflow: Analysis) -> Iterator[Finding]:
    """The version is below 2, but a top-level block has a link or is a conditional."""
    version = workflow.declared_version
    if version is not None and version < 2 and (block := workflow.needs_links):
        reason = "a block has a next_block_label" if block.branches is None else "a block is a conditional"
        yield Finding(
            workflow.definition,
            ("version",),
            f"version is {version}, which has no links or conditionals; {reason}, so use version 2",
            "2",
        )
