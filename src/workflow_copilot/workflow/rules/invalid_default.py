from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..secrets import is_secret_name
from ..values import cast_default
from ..wording import quote


@rule("invalid-default", Severity.ERROR)
def invalid_default(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's default cannot be cast to its type."""
    for parameter in workflow.parameters:
        kind, value = parameter.data.get("workflow_parameter_type"), parameter.data.get("default_value")
        try:
            cast_default(kind, value if parameter.type == "workflow" else None)
        except ValueError:
            shown = "" if is_secret_name(parameter.key) else f" {quote(value)},"
            hint = "; use true or false" if kind == "boolean" else ""
            yield Finding(
                parameter, ("default_value",), f"the default of {parameter} is{shown} not a valid {kind}{hint}"
            )
