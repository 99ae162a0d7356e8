from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...wording import quote
from ..rule import rule


@rule("duplicate-parameter", Severity.ERROR)
def duplicate_parameter(workflow: Analysis) -> Iterator[Finding]:
    """Two parameters have the same key."""
    for parameter in workflow.parameters:
        if parameter.key and workflow.by_key[parameter.key] is not parameter:
            yield Finding(
                parameter, ("key",), f"the key {quote(parameter.key)} is used twice; rename or remove one parameter"
            )
