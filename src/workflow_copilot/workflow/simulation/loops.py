"""Executes the for_loop and while_loop blocks."""

import itertools
from collections.abc import Iterator
from typing import Any

from ..format.schema import Style
from ..model.blocks.row import Browser
from ..model.loops import asks_model, is_a_description, reference_templates, source_key
from ..model.parts import Block, Parameter
from ..model.references import listed_keys
from ..wording import quote
from .acting import meets_demands
from .branches import block_after, can_go_on, is_true
from .run import SimulatedRun
from .steps import Step
from .unknown import OutputParameter, Unknown
from .world import NO_OUTPUT, Result, Status

MAX_PASSES = 1000
MAX_BLOCKS_IN_A_PASS = 50
"""These two limits are Skyvern's own."""

_KEPT_CONDITIONS = 3


class _NoList(Exception):
    """A for_loop's list cannot be found. The message says why."""


def run_for_loop(run: SimulatedRun, block: Block, step: Step) -> None:
    if not meets_demands(run, block, step, block.data):
        return
    problem = ""
    try:
        items = _items(run, block, step)
    except _NoList as error:
        items, problem = [], str(error)
    given = _ask(run, block, step, {"loop_values": items}, is_computed=not isinstance(items, Unknown))
    if step.status is not Status.COMPLETED:
        return
    if isinstance(given, dict) and "loop_values" in given:
        items, given = given["loop_values"], NO_OUTPUT
    elif problem:
        step.fail(problem)
        return
    if isinstance(items, Unknown):
        run.doubt(step, f"its list is unknown, since {items.reason}")
        _repeat(run, block, step, iter([items]), given)
        return
    step.loop_values = items
    if items:
        _repeat(run, block, step, iter(items), given)
    else:
        if not block.flag("complete_if_empty"):
            step.fail("its list is empty, and complete_if_empty is not set", Status.TERMINATED)
        run.record(block, step, [])


def run_while_loop(run: SimulatedRun, block: Block, step: Step) -> None:
    if not meets_demands(run, block, step, block.data):
        return
    condition = block.data["condition"]
    by_model = condition.get("criteria_type") == "prompt"
    given = _ask(run, block, step, {"condition": condition["expression"]}, is_computed=not by_model)
    if step.status is not Status.COMPLETED:
        return
    if isinstance(given, dict) and "passes" in given:
        _repeat(run, block, step, itertools.repeat(None, given["passes"]), NO_OUTPUT)
    else:
        _repeat(run, block, step, _while_true(run, block, step, by_model), given)


def _ask(run: SimulatedRun, block: Block, step: Step, fields: dict[str, Any], *, is_computed: bool) -> Any:
    """Return the output that the world supplies for a loop, such as a case's mock, or NO_OUTPUT."""
    answer = run.ask(block, step, fields, is_computed=is_computed)
    return answer.output if isinstance(answer, Result) else NO_OUTPUT


def _while_true(run: SimulatedRun, block: Block, step: Step, by_model: bool) -> Iterator[None]:
    """Yield None for each pass of a while_loop, whose `current_value` is null, until its condition is false."""
    for index in itertools.count():
        run.variables.enter_pass(block, index, None)
        rendered = run.render(block, "condition.expression", block.data["condition"]["expression"])
        step.rendered[_KEPT_CONDITIONS:] = [rendered]  # The first few, and the last.
        if rendered.error and not by_model:
            step.fail(f"its condition cannot be rendered: {rendered.error}")
            return
        result = is_true(rendered, by_model=by_model)
        if isinstance(result, Unknown):
            run.doubt(step, f"how often it repeats is unknown, since {result.reason}")
            yield None
        if result is not True:
            return
        yield None


def _repeat(run: SimulatedRun, block: Block, step: Step, items: Iterator[Any], given_output: Any) -> None:
    """Run a loop's body once for each item, and record the loop's output."""
    if not block.body or not block.body.blocks:
        step.fail("it has no blocks", Status.TERMINATED)
        run.record(block, step, [])
        return
    outputs: list[list[dict[str, Any]]] = []
    contexts = _context_parameters(run, block) if block.type == "for_loop" else []
    outer_contexts = run.loop_contexts
    run.loop_contexts = dict(outer_contexts)
    is_cut_short = False
    try:
        for index, item in enumerate(items):
            if index == MAX_PASSES:
                step.fail(f"it is still going after Skyvern's limit of {MAX_PASSES:,} passes")
                break
            if problem := _set_context_parameters(run, block, contexts, item):
                step.fail(problem)
                run.leave_null(block, step)
                return
            outputs.append([])
            is_cut_short = _run_pass(run, block, step, index, item, outputs[-1])
            if step.status is not Status.COMPLETED or (is_cut_short and not block.flag("next_loop_on_failure")):
                break
    finally:
        run.loop_contexts = outer_contexts
    if is_cut_short and step.status is Status.COMPLETED:
        step.fail(f"a pass reaches Skyvern's limit of {MAX_BLOCKS_IN_A_PASS} blocks")
    if step.status is Status.COMPLETED:
        counted = f"{len(outputs)} {'pass' if len(outputs) == 1 else 'passes'}"
        step.note = "the number of passes is unknown; one is shown" if step.unknown else counted
    output = Unknown(f"how often {block} repeats is unknown") if step.unknown else outputs
    run.record(block, step, output if given_output is NO_OUTPUT else given_output)


def _run_pass(run: SimulatedRun, loop: Block, step: Step, index: int, item: Any, entries: list[dict[str, Any]]) -> bool:
    """Run one iteration of a loop, and return whether it was cut off at Skyvern's limit of 50 blocks.

    A failure that ends the whole loop is written to `step`, and each block's output is appended to `entries`.
    """
    assert loop.body
    passes = (*step.passes, index)
    loop_value = {"loop_value": item} if loop.type == "for_loop" else {}
    block = next(iter(run.workflow.graphs[loop.body].entries), None)
    while block:
        run.variables.enter_pass(block, index, item)
        inner = run.execute(block, passes)
        inner.loop = step
        key = f"{block.label}_output"
        entries.append({**loop_value, "output_parameter": OutputParameter(key), "output_value": inner.output})
        goes_on = can_go_on(block, inner)
        skips = inner.can_continue and (block.flag("next_loop_on_failure") or loop.flag("next_loop_on_failure"))
        if not goes_on and not skips:
            step.fail(f"pass {index} ends at {block}", inner.status)
            step.can_continue, step.cause = inner.can_continue, inner.cause or inner
            return False
        if len(entries) == MAX_BLOCKS_IN_A_PASS:
            return True
        block = block_after(run, block, inner) if goes_on else None
    return False


def _items(run: SimulatedRun, block: Block, step: Step) -> list[Any] | Unknown:
    """Find the list that a for_loop loops over. Raises _NoList."""
    if reference := block.text("loop_variable_reference"):
        found = _resolve(run, block, step, reference)
    else:
        found = _value_of_key(run, block.text("loop_over_parameter_key"))
    return found if isinstance(found, (list, Unknown)) else [found]


def _resolve(run: SimulatedRun, block: Block, step: Step, reference: str) -> Any:
    """Evaluate a `loop_variable_reference` to the value that the loop goes over. Raises _NoList.

    Skyvern appends `| tojson` with no brackets, and parses the text as JSON. If that fails, it tries the value's
    `extracted_information` and `results` fields.
    """
    first = None
    for template in reference_templates(reference):
        rendered = run.render(block, "loop_variable_reference", template, Style.PARSED)
        first = first or rendered
        if not rendered.error and rendered.value is not None:
            return rendered.value
    assert first
    if not first.error and not asks_model(reference):
        return None  # Such a reference never goes to a model, so null is the one item.
    if is_a_description(reference):
        return Unknown("a model finds it on the page")
    # Skyvern makes no task for the model on a blank page, or if its goal, which has the reference, fails to render.
    is_blank = Browser.WINDOW in run.variables.browser and Browser.PAGE not in run.variables.browser
    if asks_model(reference) and not is_blank and not run.render(block, "loop_variable_reference", reference).error:
        run.variables.browser |= Browser.WINDOW | Browser.TASK
    first.error = first.error or "it is null"
    step.rendered.append(first)
    raise _NoList(
        f"its reference gives no list ({first.error}); Skyvern may then have a model guess the list from the open page"
    )


def _value_of_key(run: SimulatedRun, key: str) -> Any:
    parameter = run.workflow.by_key.get(key)
    is_context = parameter is not None and parameter.type == "context"
    if is_context and run.loop_contexts.get(key):
        return run.loop_contexts[key]
    source = parameter.text("source_parameter_key") if parameter and is_context else key
    if source not in run.variables.values:
        raise _NoList(f"{quote(source)} has no value yet")
    value = run.variables.values[source]
    if isinstance(value, dict) and (is_context or parameter is None):
        value = value.get("extracted_information", value)
    if not is_context or isinstance(value, Unknown):
        return value
    if not isinstance(value, dict):
        raise _NoList(f"{parameter} is a field of {quote(source)}, which is not a mapping")
    return value.get(key)


def _context_parameters(run: SimulatedRun, loop: Block) -> list[Parameter]:
    """List the context parameters that the blocks inside a loop name in `parameter_keys`, or loop over."""
    if not any(parameter.type == "context" for parameter in run.workflow.parameters):
        return []
    keys = [key for inner in loop.walk()[1:] for key in (*listed_keys(inner), source_key(run.workflow, inner))]
    found = (run.workflow.by_key.get(key) for key in dict.fromkeys(keys))
    return [parameter for parameter in found if parameter and parameter.type == "context"]


def _set_context_parameters(run: SimulatedRun, loop: Block, contexts: list[Parameter], item: Any) -> str:
    """Set the context parameters from a loop's item. Returns why the item does not fit, or "".

    A context parameter whose source is not this loop's list is set to null, unless an outer loop has filled it.
    """
    for parameter in contexts:
        if parameter.text("source_parameter_key") == source_key(run.workflow, loop):
            if isinstance(item, dict) and parameter.key not in item:
                return f"an item has no {quote(parameter.key)}, which {parameter} takes from it"
            run.loop_contexts[parameter.key] = item[parameter.key] if isinstance(item, dict) else item
    for parameter in contexts:
        run.variables.set_context(parameter.key, run.loop_contexts.get(parameter.key))
    return ""
