from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import FieldKind
from ...model.analysis import Analysis, Finding
from ...model.templates import has_template
from ..rule import rule
from .unquoted_text import lost_spelling


@rule("wrong-type", Severity.ERROR)
def wrong_type(workflow: Analysis) -> Iterator[Finding]:
    """A value is of the wrong kind, such as a list where text belongs."""
    for bad in workflow.bad_values:
        wanted, value = bad.misfit.wanted, bad.misfit.value
        if wanted is None or lost_spelling(workflow, bad):
            continue
        kinds = [wanted] if bad.misfit.steps else bad.field.kinds
        message = f"{bad}, but must be {' or '.join(kind.value for kind in kinds)}"
        if (
            isinstance(value, str)
            and has_template(value)
            and wanted in (FieldKind.INTEGER, FieldKind.NUMBER, FieldKind.BOOLEAN)
        ):
            message += "; this field does not take a template"
        elif bad.misfit.steps and bad.field.kinds[0] is FieldKind.BLOCKS:
            message += "; a block has a block_type, a label and the fields of its type"
        yield Finding(bad.part, bad.steps, message, at_key=bad.misfit.is_key)
