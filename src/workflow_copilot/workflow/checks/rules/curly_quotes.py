from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import span_of
from ...model.analysis import Analysis, Finding
from ..rule import rule

_PAIRS = ("\u201c\u201d", "\u2018\u2019", "\u201e\u201c")


@rule("curly-quotes", Severity.WARNING)
def curly_quotes(workflow: Analysis) -> Iterator[Finding]:
    """A value stands in a word processor's quotes, which YAML keeps as a part of it."""
    if workflow.source.text.isascii():
        return
    for part in workflow.all_parts:
        for field, value in part.data.items():
            is_wrapped = isinstance(value, str) and value[:1] + value[-1:] in _PAIRS and value[0] not in value[1:-1]
            if is_wrapped and (span := span_of(part.data, field)) and not span.style:
                yield Finding(part, (field,), f'{field} of {part} is in curly quotes, which stay in its value; use "')
