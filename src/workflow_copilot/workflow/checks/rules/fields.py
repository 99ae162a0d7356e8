"""The rules on fields."""

from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import BLOCK_TYPES, BRANCH, COMMON_BLOCK_FIELDS, DEFINITION, PARAMETER_TYPES, WORKFLOW
from ...format.spellings import fitting_types, meant_choice
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Parameter, Part
from ...wording import advice, nearest, quote
from ..rule import rule
from ..suggestions import held_fields, meant_field, misspelled, misspelling_of
from .block_types import needed_fields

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


FORBIDDEN_IN_CODE = {"parameters": "parameter_keys", "error_code": "error_code_mapping"}


@rule("forbidden-field", Severity.ERROR)
def forbidden_field(workflow: Analysis) -> Iterator[Finding]:
    """A field that Skyvern refuses on this block, or together with another."""
    for block in workflow.of_type("code"):
        for field, meant in FORBIDDEN_IN_CODE.items():
            if field in block.data:
                yield Finding(
                    block, (field,), f"{block} is a code block and cannot have {field}; use {meant}", meant, at_key=True
                )
    for block in workflow.of_type("http_request"):
        if block.data.get("secret_response_paths") and block.flag("save_response_as_file"):
            message = f"{block} cannot have secret_response_paths together with save_response_as_file"
            yield Finding(block, ("secret_response_paths",), message, at_key=True)
    for block in workflow.of_type("send_email"):
        gmail = block.data.get("transport") == "gmail"
        for field in (
            [f"custom_smtp_{part}" for part in ("host", "port", "username", "password")] if gmail else ["cc", "bcc"]
        ):
            if _is_filled(block, field):
                message = f'{block} can have {field} only {"without" if gmail else "with"} "transport: gmail"'
                yield Finding(block, (field,), message, at_key=True)


def _is_filled(block: Block, field: str) -> bool:
    value = block.data.get(field)
    return any(item is not None and str(item).strip() for item in (value if isinstance(value, list) else [value]))


@rule("unknown-type", Severity.ERROR)
def unknown_type(workflow: Analysis) -> Iterator[Finding]:
    """A block_type or parameter_type is absent, or is not one of Skyvern's."""
    parts: list[Block | Parameter] = [*workflow.parameters, *workflow.of_type("")]
    for part in parts:
        field, shapes = ("block_type", BLOCK_TYPES) if isinstance(part, Block) else ("parameter_type", PARAMETER_TYPES)
        written = part.data.get(field)
        choices = [name for name in shapes if name != "output"]
        if field not in part.data:
            fitting = fitting_types(part.data, shapes)
            suggestion = fitting[0] if len(fitting) == 1 else ""
            yield Finding(
                part, (field,), f"{part} has no {field}{advice(suggestion, fitting or choices, 40)}", suggestion
            )
        elif isinstance(written, str) and not part.type:
            suggestion = meant_choice(field, written, choices) or nearest(written, choices)
            message = f"{part} has the unknown {field} {quote(written)}{advice(suggestion, choices, 40)}"
            yield Finding(part, (field,), message, suggestion)
