"""Executes a block whose result cannot be computed, such as a browser step or a prompt, by its row in `model.blocks`.

The block's fields are rendered and its demands are tested. Only then is the world asked for its result.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..format.schema import Role, Style, fields_with
from ..model.analysis import Analysis
from ..model.blocks import BLOCKS
from ..model.blocks.row import Browser, Demand, Ending, Left, Renders, Unmet
from ..model.parts import Block
from ..model.results import result_shape
from ..model.shapes import EXTRACTED, ValueShape
from .downloads import Downloads
from .files import with_files
from .run import CannotRender, SimulatedRun, failure_output, unknown_error_message
from .steps import Step
from .unknown import Unknown, map_leaves, unknowns_in
from .world import NO_OUTPUT, Result, Status

_KEY_OR_TEXT = fields_with(Role.KEY_OR_TEXT)


@dataclass(slots=True)
class _AsRendered:
    """The `Situation` of a block in a simulated run."""

    run: SimulatedRun
    block: Block
    fields: dict[str, Any]
    browser: Browser
    """What the browser had when the block began."""

    @property
    def workflow(self) -> Analysis:
        return self.run.workflow

    @property
    def downloads(self) -> Downloads:
        return self.run.downloads

    def value(self, field: str) -> Any:
        return self.fields.get(field)

    def has_value(self, key: str) -> bool:
        return key in self.run.variables.values

    def variable(self, key: str) -> Any:
        return self.run.variables.values.get(key)

    def may_have(self, wanted: Browser) -> bool:
        return bool(wanted & self.browser)


def act(run: SimulatedRun, block: Block, step: Step) -> None:
    row, now = BLOCKS[block.type], _AsRendered(run, block, block.data, run.variables.browser)
    if not _go_through(now, step, row.early_demands):
        return
    now.fields = run.render_fields(block, step, but=block.data)
    _render(now, step, [name for name in now.fields if name not in row.rendered_in_turn])
    if not _go_through(now, step, row.later_demands):
        return
    answer = run.ask(block, step, now.fields)
    if not isinstance(answer, Result):
        answer = Result()
        step.assumed = "" if block.type == "wait" else "it succeeds"
    answer = replace(answer, output=with_files(run, block, step, now.fields, answer.output))
    if answer.status is Status.COMPLETED:
        run.record(block, step, _output(now, answer))
    elif answer.output is NO_OUTPUT:
        _end(now, step, row.ending(now, answer.status.value, answer.reason), answer.reason)
    else:
        step.can_continue &= row.ending(now, answer.status.value, answer.reason).can_continue
        run.record(block, step, _output(now, answer))
    if row.afterwards and step.status is Status.COMPLETED:
        now.fields = dict(now.fields)  # The world keeps the fields that it was asked about.
        _go_through(now, step, row.afterwards)


def meets_demands(run: SimulatedRun, block: Block, step: Step, fields: dict[str, Any]) -> bool:
    """Test the demands of a block that renders its own fields, and end its step as Skyvern would if it fails one."""
    return _go_through(_AsRendered(run, block, fields, run.variables.browser), step, BLOCKS[block.type].demands)


def first_unmet(run: SimulatedRun, block: Block) -> Unmet | None:
    """Test the demands of a block that goes on in spite of them, as a conditional does."""
    now = _AsRendered(run, block, block.data, run.variables.browser)
    return next(filter(None, (demand.test(now) for demand in BLOCKS[block.type].all_demands)), None)


def end_as_given(run: SimulatedRun, block: Block, step: Step, fields: dict[str, Any], result: Result) -> None:
    """Record what such a block leaves, by its row, if the world says that it did not complete and gives no output."""
    now = _AsRendered(run, block, fields, run.variables.browser)
    _end(now, step, BLOCKS[block.type].ending(now, result.status.value, result.reason), result.reason)


def _go_through(now: _AsRendered, step: Step, demands: Iterable[Demand | Renders]) -> bool:
    """Render fields and test demands in turn. At the first that fails, end the step and return False."""
    for one in demands:
        if isinstance(one, Renders):
            if one.when and not one.when(now):
                continue
            try:
                (_render_inherited if one.is_inherited else _render)(now, step, one.fields)
            except CannotRender as error:
                if one.ending is None:
                    raise
                ending, fault = one.ending, str(error)
            else:
                continue
        elif unmet := one.test(now):
            ending, fault, step.excuse = unmet.ending or one.ending, f"it {unmet.fault}", unmet.excuse
            if unmet.unless:
                now.run.doubt(step, f"{fault}, so it fails unless {unmet.unless}")
        else:
            continue
        step.fail(fault, Status(ending.status))
        _end(now, step, ending, unknown_error_message(now.block))
        return False
    return True


def _render(now: _AsRendered, step: Step, names: Iterable[str]) -> None:
    """Render some of a block's fields. One that is a parameter's key first gets its value. Raises CannotRender."""
    run, block, fields = now.run, now.block, now.fields
    styles = block.shape.templates_in(block.data)
    for name in names:
        if name not in fields or not (field := block.shape.fields.get(name)):
            continue
        is_key_afterwards = name in _KEY_OR_TEXT and Role.KEY_AFTER_RENDERING in field.roles
        if name in _KEY_OR_TEXT and Role.KEY_OR_TEXT in field.roles and not is_key_afterwards:
            written = fields[name]
            fields[name] = map_leaves(written, lambda text: _value_of(run, text))
            if isinstance(written, str) and not isinstance(fields[name], str):
                continue
        if style := styles.get(name):
            more = {one: Unknown(f"only a real run has the {one}", is_text=True) for one in field.variables}
            fields[name] = run.render_value(block, step, (name,), fields[name], style, more)
        if is_key_afterwards:
            fields[name] = map_leaves(fields[name], lambda text: _value_as_text(run, text))


def _value_of(run: SimulatedRun, text: Any) -> Any:
    """Return the value of the parameter or output whose key is `text`. Any other text stays as it is."""
    is_key = isinstance(text, str) and run.workflow.is_key(text)
    return run.variables.values.get(text, text) if is_key else text


def _value_as_text(run: SimulatedRun, text: Any) -> Any:
    value = _value_of(run, text)
    if value is text or isinstance(value, Unknown):
        return value
    return next((Unknown(part.reason) for part in unknowns_in(value)), None) or str(value)


def _render_inherited(now: _AsRendered, step: Step, names: Iterable[str]) -> None:
    """Render the workflow's system prompt or error codes for a block. Raises CannotRender."""
    run, block = now.run, now.block
    for name in names:
        value = run.workflow.definition.data.get(name)
        if name == "error_code_mapping":
            _render_error_codes(now, step, name, value or {})
        elif value and not (run.variables.has_system_prompt or block.flag("ignore_workflow_system_prompt")):
            run.render_value(None, step, ("workflow_definition", name), value, Style.TEXT, {})
            run.variables.has_system_prompt = True


def _render_error_codes(now: _AsRendered, step: Step, name: str, inherited: dict[str, Any]) -> None:
    """The block's own descriptions were rendered with its other fields, but its codes are templates too."""
    run, block = now.run, now.block
    own = (now.fields.get(name) if name in block.shape.fields else None) or {}
    for written, text in (own | inherited | own).items():
        path = (name, written) if written in own else ("workflow_definition", name, written)
        code = run.render_value(block, step, path, written, Style.TEXT, {})
        if not any(isinstance(code, str) and code == earlier for earlier, _ in step.error_codes):
            text = text if written in own else run.render_value(block, step, path, text, Style.TEXT, {})
            step.error_codes.append((code, text))


def _end(now: _AsRendered, step: Step, ending: Ending, reason: Any) -> None:
    """Record what a step that did not complete leaves for later blocks."""
    run, block = now.run, now.block
    step.can_continue &= ending.can_continue
    run.variables.browser |= ending.opens
    match ending.output:
        case Left.NOTHING:
            pass
        case Left.NULL if step.output is not NO_OUTPUT:  # It had acted, and what came afterwards failed.
            run.record(block, step, None)
        case Left.NULL:
            run.leave_null(block, step)
        case Left.USUAL_FIELDS:
            run.record(block, step, _output(now, Result(status=step.status, reason=reason)))
        case Left.UNKNOWN:
            run.record(block, step, Unknown(f"no result is given for {block}"))
        case fields:
            run.record(block, step, failure_output(block, fields(now) if callable(fields) else fields))


def _output(now: _AsRendered, result: Result) -> Any:
    """Add the fields that Skyvern always gives this type of block to the output that the world supplied."""
    block, given, shape = now.block, result.output, result_shape(now.block)
    unknown = Unknown(f"no result is given for {block}" if given is NO_OUTPUT else f"the result of {block} omits it")
    is_task = EXTRACTED in shape.fields and not shape.origin
    has_fixed_fields = shape.is_closed and not shape.origin and (is_task or result.status is Status.COMPLETED)
    if not has_fixed_fields or not (given is NO_OUTPUT or isinstance(given, dict)):
        return unknown if given is NO_OUTPUT else given
    output: dict[str, Any] = dict.fromkeys(shape.fields, unknown)
    if "success" in output:
        output["success"] = True
    if known_values := BLOCKS[block.type].known_values:
        known: Mapping[str, Any] = known_values(now, result.status.value, result.reason)
        output |= {name: unknown if isinstance(value, ValueShape) else value for name, value in known.items()}
    if given is NO_OUTPUT:
        return output
    status = output.get("status")  # A status that is known is kept, since it may be an enum of Skyvern's own.
    return output | given | ({"status": status} if isinstance(status, str) and status == given.get("status") else {})
