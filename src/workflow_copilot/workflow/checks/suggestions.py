"""What an unknown key was meant to be, so that one misplaced key gives one finding.

Says why a path leads nowhere, and which path was meant.
"""

from typing import Any, NamedTuple

from ..format.schema import DEFINITION, WORKFLOW
from ..format.spellings import typos_of
from ..model.analysis import Analysis, Finding
from ..model.names import ITEM_NAMES, follow
from ..model.parts import Block, Part, mappings_in
from ..model.paths import DataPath, Step
from ..model.results import EXTRACTED, UNKNOWN, ValueShape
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


KINDS = {"object": "a mapping", "array": "a list", "string": "text", "number": "a number", "boolean": "true or false"}
OUTER_ITEM = "to keep an outer item, return it from a code block before the inner loop, and read that block's result"
# What people expect a result to be wrapped in.
_WRAPPERS = ("output", EXTRACTED, "output_value", "body", "result", "data", "json", "response", "llm_response")


class Cure(NamedTuple):
    cause: str
    """Follows "but"."""
    hint: str
    suggestion: str = ""


def is_response(shape: ValueShape) -> bool:
    return "request_method" in shape.fields and not shape.origin


def cure_for(workflow: Analysis, user: Block | None, path: DataPath, shape: ValueShape, count: int) -> Cure:
    """`shape` is what the path has reached when its step number `count` is missing."""
    step, rest = path.steps[count], path.steps[count + 1 :]

    def instead(cause: str, *steps: Step) -> Cure:
        meant = str(DataPath(path.name, (*path.steps[:count], *steps, *rest)))
        return Cure(cause, advice(meant), meant)

    if _is_outer_field(workflow, user, path, count):
        return Cure("that is the innermost loop's item, and the field is an outer loop's", f"; {OUTER_ITEM}")
    if (levels := _levels_above_entry(shape)) is not None:
        cause = "a loop's result is a list of passes, each a list with an entry for every block that ran"
        if step in ("output_value", "loop_value"):
            return instead(cause, *[0] * levels, step)
        kept = (
            []
            if step in ("output", "outputs", "result", "results")
            or step in workflow.by_label
            or workflow.output_of(str(step))
            else [step]
        )
        return instead(f"{cause}, whose result is under output_value", *[0] * levels, "output_value", *kept)
    if is_response(shape):
        return instead(
            "an HTTP result has the answer under body, and its status in status_code", *_in_response(shape, step)
        )
    if EXTRACTED in shape.fields and not shape.origin:
        if step == "output" and count == 0:
            bare, whole = (
                DataPath(path.name.removesuffix("_output"), path.steps),
                DataPath(path.name, (EXTRACTED, *rest)),
            )
            return Cure(
                "only the bare label has .output", f"; write {quote(str(bare))} or {quote(str(whole))}", str(bare)
            )
        maker = workflow.output_of(path.name) or workflow.by_label.get(path.name)
        extracts = maker is None or maker.type in ("extraction", "task", "task_v2")
        if extracts and (steps := _in_extraction(workflow, shape, step)):
            return instead(f"what a block extracts is under {EXTRACTED}", *steps)
    if step in _WRAPPERS and (count == 0 or rest) and follow(shape, rest)[1] == len(rest):
        return instead(f"it has no .{step}, and holds the data itself")
    if shape.type == "array":
        return instead("it is a list, and only its items have fields", 0, step)
    if shape.type != "object":
        is_parameter = count == 0 and path.name in workflow.by_key
        hint = '; give the parameter the type "json"' if is_parameter else "; use it as it is"
        return Cure(f"it is {KINDS[shape.type]}, which has no fields", hint)
    if not isinstance(step, str):
        return Cure("it is a mapping, and not a list", advice("", shape.fields) or "; take a field by its name")
    cause = f"its {shape.origin} gives no such field" if shape.origin else "it has no such field"
    suggestion = workflow.nearest(step, shape.fields)
    return Cure(cause, advice(suggestion, shape.fields), suggestion)


def _is_outer_field(workflow: Analysis, user: Block | None, path: DataPath, count: int) -> bool:
    outer = user.loops[1:] if user and count == 0 and path.name in ITEM_NAMES else []
    return any(path.steps[0] in workflow.shapes.of_item(loop).fields for loop in outer)


def _levels_above_entry(shape: ValueShape) -> int | None:
    """How many lists lie between a shape and the entries of a loop's result, if it is a part of one."""
    for levels in range(3):
        if "output_parameter" in shape.fields:
            return levels
        shape = shape.item or UNKNOWN
    return None


def _in_response(shape: ValueShape, step: Step) -> list[Step]:
    if step in ("output", EXTRACTED, "json", "text", "content", "response"):
        return ["body"]
    if step in ("status", "statusCode"):
        return ["status_code"]
    return [*typos_of(str(step), shape.fields)[:1]] or ["body", step]


def _in_extraction(workflow: Analysis, shape: ValueShape, step: Step) -> list[Step]:
    """The steps to what was meant, or none if that was a field of the result itself."""
    extracted = shape.fields[EXTRACTED]
    if step in extracted.fields or not isinstance(step, str):
        return [EXTRACTED, step]
    if field := workflow.nearest(step, extracted.fields):
        return [EXTRACTED, field]
    if step in _WRAPPERS or step.startswith("extracted"):
        return [EXTRACTED]
    if (
        extracted.is_closed
        or typos_of(step, shape.fields)
        or (not extracted.origin and workflow.nearest(step, shape.fields))
    ):
        return []
    return [EXTRACTED, 0, step] if extracted.type == "array" else [EXTRACTED, step]
