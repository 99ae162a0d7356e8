import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.templates import references
from ...wording import format_path
from ..rule import rule

_METHOD = re.compile(r"\.(items|keys|values)\b(?!\s*\()")
_PATH = re.compile(r"\w+(?>(?:\.\w+|\[[^\]]*\])*)\s*\(?")


@rule("method-for-field", Severity.WARNING)
def method_for_field(workflow: Analysis) -> Iterator[Finding]:
    """A template writes `.items`, `.keys` or `.values`, which Jinja reads as a method and not as the field."""
    for (part, steps, *_), text in workflow.templates:
        if text in workflow.template_errors or not _METHOD.search(text):
            continue
        paths = (path[0] for reference in references(text) if (path := _PATH.match(text, reference.start)))
        if method := next(filter(None, map(_METHOD.search, paths)), None):
            meant = f"['{method[1]}']"
            fault = f"has {method[0]}, which is a method of the mapping; for a field of that name, write {meant}"
            yield Finding(part, steps, f"{format_path(steps)} of {part} {fault}", meant, needle=method[0])
