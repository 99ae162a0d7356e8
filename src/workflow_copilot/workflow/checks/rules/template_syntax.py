from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...wording import format_path
from ..rule import rule


@rule("template-syntax", Severity.ERROR)
def template_syntax(workflow: Analysis) -> Iterator[Finding]:
    """A template is not valid Jinja."""
    for place, text in workflow.templates if workflow.template_errors else ():
        # Without braces, a loop's reference that is not an expression is a description for a model.
        if (error := workflow.template_errors.get(text)) and "{" in place.text:
            yield Finding(
                place.part, place.steps, f"{format_path(place.steps)} of {place.part} is not a valid template: {error}"
            )
