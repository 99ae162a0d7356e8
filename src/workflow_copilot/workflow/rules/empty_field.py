from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from .missing_field import misspelling_of


@rule("empty-field", Severity.WARNING)
def empty_field(workflow: Analysis) -> Iterator[Finding]:
    """A request has no address, or an email no recipient. Skyvern saves the block, and it fails when it runs."""
    for block in workflow.of_type("http_request"):
        if block.data.get("url") in (None, "") and not misspelling_of(workflow, block, "url"):
            yield Finding(block, ("url",), f"{block} has no url, so it fails when it runs")
    for block in workflow.of_type("send_email"):
        if block.data.get("recipients") == [] and block.data.get("transport") != "gmail":
            yield Finding(block, ("recipients",), f"{block} has no recipients, so it fails when it runs")
