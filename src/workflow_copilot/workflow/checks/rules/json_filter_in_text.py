import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.references import JSON_FIELDS
from ...model.templates import TAG
from ...wording import format_path
from ..rule import rule

_ENDS_IN_JSON = re.compile(r"\|\s*json\s*-?\Z")


@rule("json-filter-in-text", Severity.ERROR)
def json_filter_in_text(workflow: Analysis) -> Iterator[Finding]:
    """In a request's body or headers, `{{ x | json }}` is only a part of a value."""
    for place, text in workflow.templates:
        if "json" not in text or (place.part.shape.name, place.steps[0]) not in JSON_FIELDS:
            continue
        tags = list(TAG.finditer(text))
        # Statements and comments may leave the expression standing alone.
        is_mixed = all(tag["expression"] for tag in tags) and any(
            _ENDS_IN_JSON.search(tag["expression"]) and tag[0] != text.strip() for tag in tags
        )
        if is_mixed and text not in workflow.template_errors:
            fault = 'has "| json" among other text, so the block fails; write "| tojson", or let it stand alone'
            yield Finding(place.part, place.steps, f"{format_path(place.steps)} of {place.part} {fault}")
