from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import span_of
from ...format.schema import FieldKind
from ...model.analysis import Analysis, BadValue, Finding
from ...model.parts import Parameter
from ...secrets.names import names_a_secret
from ...wording import quote
from ..rule import rule

_TEXT_TYPES = ("string", "file_url", "credential_id")


@rule("unquoted-text", Severity.ERROR)
def unquoted_text(workflow: Analysis) -> Iterator[Finding]:
    """Text that YAML reads as a boolean or number, such as NO or 0123, where text is needed."""
    for bad in workflow.bad_values:
        if spelling := lost_spelling(workflow, bad):
            shown = "" if names_a_secret(bad.steps[-1]) else quote(spelling)
            message = f"{bad}, but must be text; put it in quotes{f': {shown}' if shown else ''}"
            yield Finding(bad.part, bad.steps, message, shown, at_key=bad.misfit.is_key)
    for parameter in workflow.parameters:
        if spelling := lost_default(workflow, parameter):
            stored = quote(str(parameter.data["default_value"]))
            change = "changes" if names_a_secret(parameter.key) else f"{spelling} becomes {stored}"
            message = f"without quotes, the default {change} in {parameter}; put it in quotes"
            yield Finding(
                parameter, ("default_value",), message, "" if names_a_secret(parameter.key) else quote(spelling)
            )


def lost_spelling(workflow: Analysis, bad: BadValue) -> str | None:
    """What was written, if YAML read a boolean or number where text belongs."""
    takes_text = bad.misfit.wanted is FieldKind.TEXT or (not bad.misfit.steps and FieldKind.TEXT in bad.field.kinds)
    if not takes_text or not isinstance(bad.misfit.value, (bool, int, float)):
        return None
    if bad.misfit.is_key:
        span = span_of(*bad.slot)
        written = workflow.source.text[span.key_start : span.key_end] if span else ""
        return written if written[:1] not in "*&!" else None
    return workflow.source.spelling(*bad.slot)


def lost_default(workflow: Analysis, parameter: Parameter) -> str | None:
    """What was written for a string parameter's default, if Skyvern would store other text."""
    value = parameter.data.get("default_value")
    if parameter.type != "workflow" or parameter.text("workflow_parameter_type") not in _TEXT_TYPES:
        return None
    if not isinstance(value, (bool, int, float)) or workflow.source.is_json:
        return None
    spelling = workflow.source.spelling(parameter.data, "default_value")
    return spelling if spelling != str(value) else None
