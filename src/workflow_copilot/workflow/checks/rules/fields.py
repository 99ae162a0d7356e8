"""These rules find fields that are absent or unknown.

A misspelled or misplaced key makes one field unknown and another absent, but gives only one finding.
"""

from collections.abc import Iterator
from typing import Any

from ...diagnostics import Severity
from ...format.schema import BLOCK_TYPES, BRANCH, COMMON_BLOCK_FIELDS, DEFINITION, PARAMETER_TYPES, WORKFLOW
from ...format.spellings import fitting_types, meant_choice
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Parameter, Part, mappings_in
from ...wording import advice, nearest, quote
from ..rule import rule

FORBIDDEN_IN_CODE = {"parameters": "parameter_keys", "error_code": "error_code_mapping"}
# These are reported by unknown-type.
_TYPES = ("block_type", "parameter_type")
_MOST_SUGGESTIONS = 500
_GOALS = ("navigation_goal", "data_extraction_goal", "prompt", "goal", "instructions")
_MOST_TRIED = 20
# Older versions of Skyvern had these, so they turn up in old exports. Only cache_actions was a block's.
_RETIRED = frozenset(["cache_actions", "use_cache", "generate_script", "cache_project_id"])


@rule("missing-field", Severity.ERROR)
def missing_field(workflow: Analysis) -> Iterator[Finding]:
    """A required field is absent.

    Skyvern refuses the workflow.

    Example:
        - blocks: [{block_type: navigation, label: buy, navigation_gaol: Buy milk}]
        + blocks: [{block_type: navigation, label: buy, navigation_goal: Buy milk}]
    """
    for part in workflow.all_parts:
        for name in part.shape.required:
            if name not in part.data and name not in _TYPES:
                if written := misspelling_of(workflow, part, name):
                    yield _misspelling_finding(part, written, name)
                elif part.shape is DEFINITION and name in workflow.root and not workflow.is_bare:
                    message = f"{part} has no {name}; move the top-level {name} under workflow_definition"
                    yield Finding(part, (name,), message)
                else:
                    hint = '; write "parameters: []" if there are none' if name == "parameters" else ""
                    yield Finding(part, (name,), f"{part} has no {name}, which is required{hint}")


@rule("unknown-field", Severity.WARNING)
def unknown_field(workflow: Analysis) -> Iterator[Finding]:
    """A mapping has a field that Skyvern 1.0.56 does not know, or has retired.

    Skyvern silently drops the field, which is kept in the text. Top-level keys that hold an anchor, or start with `x-`,
    `.` or `_`, are not reported.

    Example:
        - blocks: [{block_type: task, label: buy, prompt: Buy milk}]
        + blocks: [{block_type: task, label: buy, navigation_goal: Buy milk}]
    """
    count = 0
    for part, keys in workflow.unknown_fields.items():
        for key in keys:
            if _is_harmless(workflow, part, key):
                continue
            if _is_retired(part, key):
                message = f"{part} has the field {quote(key)}, which Skyvern has retired and now ignores; remove it"
                yield Finding(part, (key,), message, at_key=True)
                continue
            count += 1
            suggestion = _intended_field(part, key) if count < _MOST_SUGGESTIONS else ""
            held = _fields_under(part, key)
            if not {suggestion, *held}.isdisjoint(needed_fields(part)) or _belongs_in_definition(workflow, part, key):
                continue  # missing-field or incomplete-block reports this key.
            absent = [name for name in part.shape.fields if name not in part.data]
            hint = advice(suggestion, sorted(absent, key=lambda name: name in COMMON_BLOCK_FIELDS), most=8)
            if held:
                suggestion, hint = "", "; move the fields in it up one level"
            elif part.shape is WORKFLOW and key in DEFINITION.fields:
                suggestion, hint = "", "; it belongs under workflow_definition"
            elif part.shape is DEFINITION and key in WORKFLOW.fields:
                suggestion, hint = "", "; it belongs at the top level"
            message = f"{part} has the unknown field {quote(key)}, which Skyvern ignores{hint}"
            yield Finding(part, (key,), message, suggestion, at_key=True)


def _is_retired(part: Part, key: object) -> bool:
    return key in _RETIRED and (isinstance(part, Block) if key == "cache_actions" else part.shape is WORKFLOW)


def _belongs_in_definition(workflow: Analysis, part: Part, key: object) -> bool:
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


@rule("unknown-type", Severity.ERROR)
def unknown_type(workflow: Analysis) -> Iterator[Finding]:
    """A `block_type` or `parameter_type` is absent, or is not one of Skyvern's.

    Skyvern refuses the workflow.

    Example:
        - blocks: [{block_type: navigate, label: buy, navigation_goal: Buy milk}]
        + blocks: [{block_type: navigation, label: buy, navigation_goal: Buy milk}]
    """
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


@rule("incomplete-block", Severity.ERROR)
def incomplete_block(workflow: Analysis) -> Iterator[Finding]:
    """A block lacks something that its type, or another of its fields, calls for.

    Skyvern refuses the block, although the field is optional in other cases.

    Example:
        - blocks: [{block_type: wait, label: rest}]
        + blocks: [{block_type: wait, label: rest, wait_sec: 5}]
    """
    for block in workflow.of_type(
        "for_loop", "wait", "action", "validation", "extraction", "send_email", "web_search", "terminate"
    ):
        if lack := _lacking_field(block):
            field, need = lack
            if written := misspelling_of(workflow, block, field):
                yield _misspelling_finding(block, written, field)
            else:
                yield Finding(block, (field,), f"{block} needs {need}")


def _lacking_field(block: Block) -> tuple[str, str] | None:
    """If `incomplete-block` applies, return the missing field and the rest of the message "<block> needs ..."."""
    data = block.data
    match block.type:
        case "for_loop" if not (data.get("loop_over_parameter_key") or data.get("loop_variable_reference")):
            unknown = [key for key in data if key not in block.shape.fields][:_MOST_TRIED]
            has_key = any(_intended_field(block, key) == "loop_over_parameter_key" for key in unknown)
            return (
                "loop_over_parameter_key" if has_key else "loop_variable_reference",
                "something to loop over; set loop_over_parameter_key or loop_variable_reference",
            )
        case "wait" if "wait_sec" not in data:
            return "wait_sec", "wait_sec, from 1 to 1800; without it the wait is 0, which Skyvern refuses"
        case "action" if data.get("navigation_goal") in (None, ""):
            return "navigation_goal", "a navigation_goal"
        case "validation" if not (data.get("complete_criterion") or data.get("terminate_criterion")):
            return "complete_criterion", "a complete_criterion or a terminate_criterion"
        case "extraction" if block.flag("export_enabled") and not data.get("export_data_schema"):
            return "export_data_schema", "an export_data_schema, since export_enabled is on"
        case "send_email" if "sender" not in data and data.get("transport") != "gmail":
            return "sender", 'a sender, unless it has "transport: gmail"'
        case "web_search" if data.get("no_match_error_code") is not None and not str(data.get("prompt") or "").strip():
            return "prompt", "a prompt, since it has a no_match_error_code"
        case "terminate" if isinstance(data.get("reason"), str) and not data["reason"].strip():
            return "reason", "a reason that is not blank"
    return None


def needed_fields(part: Part) -> tuple[str, ...]:
    """Return the names of a mapping's required fields, plus the one that `incomplete-block` finds missing, if any."""
    lack = _lacking_field(part) if isinstance(part, Block) else None
    return (*part.shape.required, lack[0]) if lack else part.shape.required


def misspelling_of(workflow: Analysis, part: Part, name: str) -> str:
    """Return the unknown key that is probably a typo of the field `name`, or that has it nested inside, or ""."""
    unknown = [key for key in workflow.unknown_fields.get(part, ())[:_MOST_TRIED] if isinstance(key, str)]
    return next((key for key in unknown if _intended_field(part, key) == name or name in _fields_under(part, key)), "")


def _intended_field(part: Part, key: Any) -> str:
    """Return the absent field that an unknown key was probably meant to be, or ""."""
    absent = [name for name in part.shape.fields if name not in part.data]
    if key in _GOALS and (goal := next((name for name in _GOALS if name in absent and name.endswith("goal")), "")):
        return goal
    if holds_blocks(part.data[key]):
        return next((name for name in ("loop_blocks", "blocks", "workflow_definition") if name in absent), "")
    if part.shape is WORKFLOW and key in DEFINITION.fields:
        return ""
    has_no_list = "loop_over_parameter_key" in absent and "loop_variable_reference" in absent
    if has_no_list and key in ("loop_over", "over", "items", "for_each"):
        return "loop_over_parameter_key" if str(part.data[key]).isidentifier() else "loop_variable_reference"
    longer = [name for name in part.shape.required if name in absent and name.endswith(f"_{key}")]
    return longer[0] if len(longer) == 1 else nearest(str(key), absent)


def holds_blocks(value: Any) -> bool:
    return any("block_type" in item for _, item in mappings_in(value))


def _fields_under(part: Part, key: Any) -> list[str]:
    """Return the fields that were wrongly nested under an unknown key, as `url` is in `config: {url: ...}`."""
    value = part.data[key]
    if not isinstance(value, dict) or not value.keys() <= part.shape.fields.keys():
        return []
    return [name for name in value if name not in part.data]


def _misspelling_finding(part: Part, written: str, name: str) -> Finding:
    """Return the finding for the missing field `name`, which was misspelled as `written` or nested under that key."""
    if name in _fields_under(part, written):
        message = f"{part} has its fields under {quote(written)}, which Skyvern ignores; move them up one level"
        return Finding(part, (written,), message, at_key=True)
    if name == "workflow_definition" and holds_blocks(part.data[written]):
        message = f"{part} has no {name}; the blocks in {quote(written)} belong under workflow_definition.blocks"
        return Finding(part, (written,), message, at_key=True)
    message = f"{part} has no {name}, but has the unknown field {quote(written)}{advice(name)}"
    return Finding(part, (written,), message, name, at_key=True)
