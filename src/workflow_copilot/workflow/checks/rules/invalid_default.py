from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.values import cast_default
from ...model.analysis import Analysis, Finding
from ...secrets.names import names_a_secret
from ...wording import quote
from ..rule import rule


@rule("invalid-default", Severity.ERROR)
def invalid_default(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's default cannot be cast to its type."""
    for parameter in workflow.parameters:
        kind, value = parameter.data.get("workflow_parameter_type"), parameter.data.get("default_value")
        try:
            cast_default(kind, value if parameter.type == "workflow" else None)
        except ValueError:
            shown = "" if names_a_secret(parameter.key) else f" {quote(value)},"
            hint = "; use true or false" if kind == "boolean" else ""
            yield Finding(
                parameter, ("default_value",), f"the default of {parameter} is{shown} not a valid {kind}{hint}"
            )
