"""Executes a block whose result cannot be computed, such as a browser step or a prompt, by its row in `model.blocks`.

The block's fields are rendered and its demands are tested. Only then is the world asked for its result.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..format.schema import Role, fields_with
from ..model.blocks import BLOCKS
from ..model.blocks.row import Ending, Left
from ..model.parts import Block, Workflow
from ..model.results import result_shape
from ..model.shapes import EXTRACTED, ValueShape
from .run import SimulatedRun, unknown_error_message
from .steps import Step
from .unknown import Unknown
from .world import NO_OUTPUT, Result, Status

_KEY_OR_TEXT = fields_with(Role.KEY_OR_TEXT)


@dataclass(slots=True)
class _AsRendered:
    """The `Situation` of a block in a simulated run."""

    run: SimulatedRun
    block: Block
    fields: Mapping[str, Any]

    @property
    def workflow(self) -> Workflow:
        return self.run.workflow

    def value(self, field: str) -> Any:
        return self.fields.get(field)

    def has_value(self, key: str) -> bool:
        return key in self.run.variables.values

    def may_follow(self, test: Callable[[Block], bool]) -> bool:
        return any(block is not self.block and test(block) for block in self.run.blocks_begun)


def act(run: SimulatedRun, block: Block, step: Step) -> None:
    if not meets_demands(run, block, step, block.data, before_rendering=True):
        return
    fields = run.render_fields(block, step)
    for name in _KEY_OR_TEXT.intersection(fields):
        written = block.text(name)
        if written in run.workflow.by_key or run.workflow.output_of(written):
            fields[name] = run.variables.values.get(written, written)
    if not meets_demands(run, block, step, fields):
        return
    answer = run.ask(block, step, fields)
    if not isinstance(answer, Result):
        answer = Result()
        step.assumed = "" if block.type == "wait" else "it succeeds"
    failure = BLOCKS[block.type].failure
    if answer.status is Status.COMPLETED or answer.output is not NO_OUTPUT or failure.output is Left.USUAL_FIELDS:
        run.record(block, step, _output(block, answer))
    else:
        _leave_output(run, block, step, failure)


def meets_demands(
    run: SimulatedRun, block: Block, step: Step, fields: Mapping[str, Any], *, before_rendering: bool = False
) -> bool:
    """Test a block's demands, and end its step as Skyvern would at the first that it is sure not to meet."""
    now = _AsRendered(run, block, fields)
    for demand in BLOCKS[block.type].demands:
        if demand.before_rendering == before_rendering and (unmet := demand.test(now)):
            step.fail(f"it {unmet.fault}", Status(demand.ending.status))
            _leave_output(run, block, step, demand.ending)
            return False
    return True


def _leave_output(run: SimulatedRun, block: Block, step: Step, ending: Ending) -> None:
    """Record what a step that did not complete leaves for later blocks."""
    step.can_continue = ending.can_continue
    match ending.output:
        case Left.NOTHING:
            pass
        case Left.NULL:
            run.leave_null(block, step)
        case Left.USUAL_FIELDS:
            run.record(block, step, _output(block, Result(status=step.status)))
        case Left.UNKNOWN:
            run.record(block, step, Unknown(f"no result is given for {block}"))
        case fields:
            unknown = unknown_error_message(block)
            run.record(block, step, {k: unknown if isinstance(v, ValueShape) else v for k, v in fields.items()})


def _output(block: Block, result: Result) -> Any:
    """Add the fields that Skyvern always gives this type of block to the output that the world supplied."""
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
