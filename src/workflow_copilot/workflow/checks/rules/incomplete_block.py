from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Block, Part
from ..rule import rule
from ..suggestions import meant_field, misspelled, misspelling_of


@rule("incomplete-block", Severity.ERROR)
def incomplete_block(workflow: Analysis) -> Iterator[Finding]:
    """A block lacks something that its type, or another of its fields, calls for."""
    for block in workflow.of_type(
        "for_loop", "wait", "action", "validation", "extraction", "send_email", "web_search", "terminate"
    ):
        if lack := lack_of(block):
            field, need = lack
            if written := misspelling_of(workflow, block, field):
                yield misspelled(block, written, field)
            else:
                yield Finding(block, (field,), f"{block} needs {need}")


def lack_of(block: Block) -> tuple[str, str] | None:
    """The field that a block lacks, and how to say so."""
    data = block.data
    match block.type:
        case "for_loop" if not (data.get("loop_over_parameter_key") or data.get("loop_variable_reference")):
            unknown = [key for key in data if key not in block.shape.fields][:20]
            has_key = any(meant_field(block, key) == "loop_over_parameter_key" for key in unknown)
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
    """The fields that are required, and the one that a block's other fields call for."""
    lack = lack_of(part) if isinstance(part, Block) else None
    return (*part.shape.required, lack[0]) if lack else part.shape.required
