from collections.abc import Iterator
from typing import Any

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..model import Part
from ..wording import nearest, quote

# These are reported by unknown-type.
_TYPES = ("block_type", "parameter_type")
_GOALS = ("navigation_goal", "data_extraction_goal", "prompt", "goal", "instructions")


@rule("missing-field", Severity.ERROR)
def missing_field(workflow: Analysis) -> Iterator[Finding]:
    """A required field is absent."""
    for part in workflow.all_parts:
        for name in part.shape.required:
            if name not in part.data and name not in _TYPES:
                if written := misspelling_of(workflow, part, name):
                    message = f"{part} has no {name}; is {quote(written)} a misspelling of it?"
                    yield Finding(part, (written,), message, name, at_key=True)
                else:
                    hint = '; write "parameters: []" if there are none' if name == "parameters" else ""
                    yield Finding(part, (name,), f"{part} has no {name}, which is required{hint}")


def misspelling_of(workflow: Analysis, part: Part, name: str) -> str:
    """The unknown key that was probably meant for a field."""
    unknown = [key for key in workflow.unknown_fields.get(part, ())[:20] if isinstance(key, str)]
    return next((key for key in unknown if meant_field(part, key) == name), "")


def meant_field(part: Part, key: Any) -> str:
    absent = [name for name in part.shape.fields if name not in part.data]
    if key in _GOALS and (goal := next((name for name in _GOALS if name in absent and name.endswith("goal")), "")):
        return goal
    return nearest(str(key), absent)
