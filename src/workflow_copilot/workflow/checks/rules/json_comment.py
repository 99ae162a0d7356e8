from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.syntax_errors import find_json_comment
from ...model.analysis import Analysis, Finding
from ..rule import rule


@rule("json-comment", Severity.WARNING)
def json_comment(workflow: Analysis) -> Iterator[Finding]:
    """A `//` or `/* */` comment in JSON, which Skyvern reads as a part of a key or value."""
    if not workflow.source.is_json and (comment := find_json_comment(workflow.source.text)):
        message, start = comment
        yield Finding(workflow.settings or workflow.definition, (), message, offsets=(start, start + 2))
