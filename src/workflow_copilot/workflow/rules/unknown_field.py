from collections.abc import Iterator

from ..analysis import Analysis, Finding, rule
from ..diagnostics import Severity
from ..model import Part
from ..schema import BRANCH, DEFINITION, WORKFLOW
from ..wording import advice, quote
from .forbidden_field import FORBIDDEN_IN_CODE
from .incomplete_block import needed_fields
from .missing_field import meant_field

_MOST_SUGGESTIONS = 500


@rule("unknown-field", Severity.WARNING)
def unknown_field(workflow: Analysis) -> Iterator[Finding]:
    """A field that Skyvern 1.0.56 does not know, and drops without a word. It is kept in the text."""
    count = 0
    for part, keys in workflow.unknown_fields.items():
        for key in keys:
            if _is_harmless(workflow, part, key):
                continue
            count += 1
            suggestion = meant_field(part, key) if count < _MOST_SUGGESTIONS else ""
            if suggestion and suggestion in needed_fields(part):
                continue  # There is an error that says so.
            hint = advice(suggestion, [name for name in part.shape.fields if name not in part.data], most=40)
            if part.shape is WORKFLOW and key in DEFINITION.fields:
                suggestion, hint = "", "; it belongs under workflow_definition"
            elif part.shape is DEFINITION and key in WORKFLOW.fields:
                suggestion, hint = "", "; it belongs at the top level"
            yield Finding(
                part,
                (key,),
                f"{part} has the unknown field {quote(key)}, which Skyvern ignores{hint}",
                suggestion,
                at_key=True,
            )


def _is_harmless(workflow: Analysis, part: Part, key: object) -> bool:
    if part.data is workflow.root:
        span = getattr(part.data, "spans", {}).get(key)
        holds_anchors = span and (span[5] or str(key).startswith(("x-", ".", "_")))
        return bool(holds_anchors) or (workflow.is_bare and key in WORKFLOW.fields)
    # Skyvern's web app writes each branch's id into its exports.
    return (part.shape is BRANCH and key == "id") or (part.shape.name == "code" and key in FORBIDDEN_IN_CODE)
