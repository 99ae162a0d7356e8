from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import DEFINITION
from ...model.analysis import Analysis, Finding
from ..rule import rule
from ..suggestions import misspelled, misspelling_of

# These are reported by unknown-type.
_TYPES = ("block_type", "parameter_type")


@rule("missing-field", Severity.ERROR)
def missing_field(workflow: Analysis) -> Iterator[Finding]:
    """A required field is absent."""
    for part in workflow.all_parts:
        for name in part.shape.required:
            if name not in part.data and name not in _TYPES:
                if written := misspelling_of(workflow, part, name):
                    yield misspelled(part, written, name)
                elif part.shape is DEFINITION and name in workflow.root and not workflow.is_bare:
                    message = f"{part} has no {name}; move those at the top level under workflow_definition"
                    yield Finding(part, (name,), message)
                else:
                    hint = '; write "parameters: []" if there are none' if name == "parameters" else ""
                    yield Finding(part, (name,), f"{part} has no {name}, which is required{hint}")
