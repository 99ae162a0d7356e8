from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("no-default-branch", Severity.WARNING)
def no_default_branch(workflow: Analysis) -> Iterator[Finding]:
    """A conditional has no default branch, so the run fails when no branch matches."""
    for block in workflow.of_type("conditional"):
        if block.branches and all(
            b.data.get("criteria") is not None and not b.flag("is_default") for b in block.branches
        ):
            message = (
                f'{block} has no default branch, so it fails when no branch matches; add one with "is_default: true"'
            )
            yield Finding(block, ("branch_conditions",), message, at_key=True)
