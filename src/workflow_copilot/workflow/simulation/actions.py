"""The blocks whose result only the world knows, and the terminate block."""

from typing import Any

from ..format.schema import Role, fields_with
from ..model.parts import Block
from ..model.results import EXTRACTED, TASK_TYPES, result_shape
from ..wording import quote
from .jinja import Style
from .requests import why_not_a_web_address
from .run import CannotRender, Run, skyverns_wording
from .steps import Step
from .unknown import Unknown
from .world import NO_OUTPUT, Result, Status

_KEY_OR_TEXT = fields_with(Role.KEY_OR_TEXT)
_STYLES: dict[str, dict[str, Style | None]] = {
    "data_export": {"data": Style.RECORDS},
    "extraction": {"export_records": None, "export_file_name": None},  # These may name the block's own result.
    "google_sheets_write": {"values": Style.RECORDS},
    "pdf_fill": {"payload": Style.REQUEST},
    "workflow_trigger": {"payload": Style.PAYLOAD},
}


def act(run: Run, block: Block, step: Step) -> None:
    fields = run.render_fields(block, step, _STYLES.get(block.type, {}))
    for name in _KEY_OR_TEXT.intersection(fields):
        written = block.text(name)
        if written in run.workflow.by_key or run.workflow.output_of(written):
            fields[name] = run.variables.values.get(written, written)
    if block.type in TASK_TYPES and (problem := why_not_a_web_address(fields.get("url"))):
        raise CannotRender(problem)
    if (block.type in TASK_TYPES or block.type == "text_prompt") and (key := run.unset_key(block)):
        reason = f"it lists {quote(key)}, which has no value yet"
        if block.type == "text_prompt":
            step.fail(reason)
        else:
            run.crash(block, step, reason)
        return
    answer = run.ask(block, step, fields)
    if not isinstance(answer, Result):
        answer = Result()
        step.assumed = "" if block.type == "wait" else "it succeeds"
    if answer.status is not Status.COMPLETED:
        step.fail(answer.reason, answer.status)
    run.record(block, step, _output(block, answer))


def terminate(run: Run, block: Block, step: Step) -> None:
    step.can_continue = False
    reason = run.render_fields(block, step, {"error_code": None})["reason"]
    if isinstance(reason, str) and not reason.strip():
        reason = skyverns_wording(block)
    step.fail("the block terminates the run", Status.TERMINATED)
    run.record(block, step, {"reason": reason})


def _output(block: Block, result: Result) -> Any:
    """What was given, with the fields that Skyvern always adds."""
    given, shape = result.output, result_shape(block)
    unknown = Unknown(f"no result is given for {block}" if given is NO_OUTPUT else f"the result of {block} omits it")
    is_task = EXTRACTED in shape.fields and not shape.origin
    has_fixed_fields = shape.is_closed and not shape.origin and (is_task or result.status is Status.COMPLETED)
    if not has_fixed_fields or not (given is NO_OUTPUT or isinstance(given, dict)):
        return unknown if given is NO_OUTPUT else given
    output: dict[str, Any] = dict.fromkeys(shape.fields, unknown)
    if block.flag("export_enabled"):
        output["export"] = unknown
    if "success" in output:
        output["success"] = True
    if is_task:
        output |= {"status": result.status.value, "failure_reason": result.reason or None}
        if result.status is not Status.COMPLETED or block.type == "goto_url":
            output[EXTRACTED] = None
        if result.status is Status.COMPLETED and "errors" in output and not block.data.get("error_code_mapping"):
            output["errors"] = []
    return output if given is NO_OUTPUT else output | given
