import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.values import cast_default
from ...model.analysis import Analysis, Finding
from ...secrets.names import names_a_secret
from ...wording import quote
from ..rule import rule
from .unquoted_text import lost_default


@rule("changed-default", Severity.WARNING)
def changed_default(workflow: Analysis) -> Iterator[Finding]:
    """Skyvern stores a parameter's default as another value than the one written."""
    for parameter in workflow.parameters:
        kind, value = parameter.data.get("workflow_parameter_type"), parameter.data.get("default_value")
        if parameter.type != "workflow" or names_a_secret(parameter.key) or lost_default(workflow, parameter):
            continue
        written = workflow.source.spelling(parameter.data, "default_value") or ""
        rounded = kind == "integer" and (isinstance(value, bool) or (isinstance(value, float) and value % 1 > 0))
        other_base = kind in ("integer", "float") and type(value) is int and re.search(r"^[-+]?0+[1-7][0-7]|:", written)
        stringified = kind == "string" and isinstance(value, (bool, dict, list)) and written != str(value)
        if rounded or other_base or stringified:
            try:
                stored = (
                    "text in Python's notation" if isinstance(value, (dict, list)) else quote(cast_default(kind, value))
                )
            except ValueError:
                continue  # invalid-default says so.
            yield Finding(
                parameter,
                ("default_value",),
                f"{parameter} is of type {kind}, so its default {written or quote(value)} becomes {stored}",
            )
