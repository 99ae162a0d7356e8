import re
from collections.abc import Iterator
from typing import Any

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Part
from ...secrets.names import names_a_secret
from ...wording import Path, format_path, quote
from ..rule import rule

# Country and state codes, numbers with leading zeros, times and phone numbers. Plain yes and no are usually meant.
_LOOKS_LIKE_TEXT = re.compile(r"NO|ON|0\d+|[\d_]+(?::\d+)+|\+\d{7,}")


@rule("ambiguous-scalar", Severity.WARNING)
def ambiguous_scalar(workflow: Analysis) -> Iterator[Finding]:
    """An HTTP body, a payload or a JSON default has an unquoted value such as NO or 0123, which YAML changes."""
    parts: list[Part] = [*workflow.parameters, *workflow.of_type("http_request", "workflow_trigger", "pdf_fill")]
    for part in parts:
        for field in ("body", "payload", "default_value"):
            is_json = part.data.get("workflow_parameter_type") == "json"
            if field in part.data and (is_json or isinstance(part.data[field], (dict, list))):
                for steps, container, key in _numbers(part.data, field, (field,)):
                    written = workflow.source.spelling(container, key) or ""
                    if _LOOKS_LIKE_TEXT.fullmatch(written):
                        secret = names_a_secret(key) or names_a_secret(part.data.get("key"))
                        change = "a secret as a number" if secret else f"{written[:80]} as {quote(container[key])}"
                        message = f"in {format_path(steps)} of {part}, YAML reads {change}"
                        yield Finding(part, steps, f"{message}; if it is text, put it in quotes")


def _numbers(container: Any, key: Any, steps: Path) -> Iterator[tuple[Path, Any, Any]]:
    """The integers in a value, and the booleans."""
    value = container[key]
    if isinstance(value, int):
        yield steps, container, key
    elif isinstance(value, (dict, list)):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _numbers(value, inner, (*steps, inner))
