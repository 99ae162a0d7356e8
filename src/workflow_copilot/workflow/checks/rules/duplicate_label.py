from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...wording import quote
from ..rule import rule


@rule("duplicate-label", Severity.ERROR)
def duplicate_label(workflow: Analysis) -> Iterator[Finding]:
    """Two blocks have the same label, at any depth."""
    for block in workflow.blocks:
        if block.label and workflow.by_label[block.label] is not block:
            message = f"the label {quote(block.label)} is used twice; a link could mean either block, so rename one"
            yield Finding(block, ("label",), message)
