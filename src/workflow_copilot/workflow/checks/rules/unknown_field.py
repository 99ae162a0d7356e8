from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import BRANCH, COMMON_BLOCK_FIELDS, DEFINITION, WORKFLOW
from ...model.analysis import Analysis, Finding
from ...model.parts import Part
from ...wording import advice, quote
from ..rule import rule
from ..suggestions import held_fields, meant_field
from .forbidden_field import FORBIDDEN_IN_CODE
from .incomplete_block import needed_fields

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
            held = held_fields(part, key)
            if not {suggestion, *held}.isdisjoint(needed_fields(part)) or _is_wanted_below(workflow, part, key):
                continue  # There is an error that says so.
            absent = [name for name in part.shape.fields if name not in part.data]
            hint = advice(suggestion, sorted(absent, key=lambda name: name in COMMON_BLOCK_FIELDS), most=8)
            if held:
                suggestion, hint = "", "; move the fields in it up one level"
            elif part.shape is WORKFLOW and key in DEFINITION.fields:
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


def _is_wanted_below(workflow: Analysis, part: Part, key: object) -> bool:
    return (
        part.shape is WORKFLOW
        and key in DEFINITION.required
        and key not in workflow.definition.data
        and workflow.has_definition
    )


def _is_harmless(workflow: Analysis, part: Part, key: object) -> bool:
    if part.data is workflow.root:
        span = getattr(part.data, "spans", {}).get(key)
        holds_anchors = span and (span[5] or str(key).startswith(("x-", ".", "_")))
        return bool(holds_anchors) or (workflow.is_bare and key in WORKFLOW.fields)
    # Skyvern's web app writes each branch's id into its exports.
    return (part.shape is BRANCH and key == "id") or (part.shape.name == "code" and key in FORBIDDEN_IN_CODE)
