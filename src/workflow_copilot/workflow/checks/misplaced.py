"""What an unknown key was meant to be, so that one misplaced key gives one finding."""

from typing import Any

from ..format.schema import DEFINITION, WORKFLOW
from ..model.analysis import Analysis, Finding
from ..model.parts import Part, mappings_in
from ..wording import advice, nearest, quote

_GOALS = ("navigation_goal", "data_extraction_goal", "prompt", "goal", "instructions")
_MOST_TRIED = 20


def misspelling_of(workflow: Analysis, part: Part, name: str) -> str:
    """The unknown key that was probably meant for a field, or that holds it."""
    unknown = [key for key in workflow.unknown_fields.get(part, ())[:_MOST_TRIED] if isinstance(key, str)]
    return next((key for key in unknown if meant_field(part, key) == name or _wraps(part, key, name)), "")


def meant_field(part: Part, key: Any) -> str:
    absent = [name for name in part.shape.fields if name not in part.data]
    if key in _GOALS and (goal := next((name for name in _GOALS if name in absent and name.endswith("goal")), "")):
        return goal
    if holds_blocks(part.data[key]):
        return next((name for name in ("loop_blocks", "blocks", "workflow_definition") if name in absent), "")
    if part.shape is WORKFLOW and key in DEFINITION.fields:
        return ""
    if key in ("loop_over", "over", "items", "for_each") and {"loop_over_parameter_key", "loop_variable_reference"} <= {
        *absent
    }:
        return "loop_over_parameter_key" if str(part.data[key]).isidentifier() else "loop_variable_reference"
    longer = [name for name in part.shape.required if name in absent and name.endswith(f"_{key}")]
    return longer[0] if len(longer) == 1 else nearest(str(key), absent)


def holds_blocks(value: Any) -> bool:
    return any("block_type" in item for _, item in mappings_in(value))


def held_fields(part: Part, key: Any) -> list[str]:
    """The fields of a part that are written one level too deep, under an unknown key such as `config`."""
    value = part.data[key]
    if not isinstance(value, dict) or not value.keys() <= part.shape.fields.keys():
        return []
    return [name for name in value if name not in part.data]


def _wraps(part: Part, key: str, name: str) -> bool:
    return name in held_fields(part, key)


def misspelled(part: Part, written: str, name: str) -> Finding:
    """The finding for a field that is absent because of the key `written`."""
    if _wraps(part, written, name):
        message = f"{part} has its fields under {quote(written)}, which Skyvern ignores; move them up one level"
        return Finding(part, (written,), message, at_key=True)
    if name == "workflow_definition" and holds_blocks(part.data[written]):
        message = f"{part} has no {name}; the blocks in {quote(written)} belong under workflow_definition.blocks"
        return Finding(part, (written,), message, at_key=True)
    message = f"{part} has no {name}, but the unknown field {quote(written)}{advice(name)}"
    return Finding(part, (written,), message, name, at_key=True)
