from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import FieldKind
from ...format.spellings import meant_choice
from ...model.analysis import Analysis, Finding
from ...wording import advice, nearest
from ..rule import rule


@rule("invalid-value", Severity.ERROR)
def invalid_value(workflow: Analysis) -> Iterator[Finding]:
    """A value is out of range, or is not among the field's choices."""
    for bad in workflow.bad_values:
        field, suggestion = bad.field, ""
        if bad.misfit.wanted is not None:
            continue
        if field.choices:
            written = bad.misfit.value
            suggestion = meant_choice(bad.name, written, field.choices) or nearest(written, field.choices)
            fault = f"which is not one of its choices{advice(suggestion, field.choices, 40)}"
        elif field.bounds and field.bounds[1] is not None:
            unit = " characters long" if field.kinds[0] is FieldKind.TEXT else ""
            fault = f"but must be from {field.bounds[0]} to {field.bounds[1]}{unit}"
        else:
            fault = "but must not be empty"
        yield Finding(bad.part, bad.steps, f"{bad}, {fault}", suggestion)
