"""Executes the conditional block, and decides whether a rendered condition is true."""

from typing import Any

from ..model import templates
from ..model.blocks.row import Browser
from ..model.parts import NEXT, Block, Part
from ..secrets.shapes import has_placeholders
from .acting import first_unmet
from .run import SimulatedRun, unknown_error_message
from .steps import Rendered, Step
from .unknown import Unknown
from .world import Result, Status


def is_true(rendered: Rendered, *, by_model: bool) -> bool | Unknown:
    """Whether Skyvern treats a rendered condition as true. Returns Unknown if that cannot be computed."""
    if by_model:
        return Unknown("a model judges it")
    if isinstance(rendered.value, Unknown):
        return rendered.value
    if has_placeholders(rendered.template):
        return Unknown("it holds a secret")
    text = rendered.value.strip().lower()
    try:
        return float(text) != 0
    except ValueError:
        return text not in ("", "false", "no", "n", "off", "null", "none")


def choose_branch(run: SimulatedRun, block: Block, step: Step) -> None:
    branches = block.branches or []
    results = _evaluate_conditions(run, block, step)
    undecided = next((result for result in results.values() if isinstance(result, Unknown)), None)
    fields = {rendered.field: rendered.value for rendered in step.rendered}
    answer = run.ask(block, step, fields, is_computed=undecided is None)
    given = answer.output if isinstance(answer, Result) and isinstance(answer.output, dict) else {}
    if step.passed_over and (given.get("branch_index"), None) in results.items():
        given = {}  # A result in a case does not get a block past a demand.
    if step.status is not Status.COMPLETED:
        step.branch = None
    elif given.get("branch_index") is not None:
        step.branch = given["branch_index"]
    elif undecided is not None:
        _go_on_undecided(run, block, step, undecided)
        return
    else:
        default = next((index for index, branch in enumerate(branches) if branch.flag("is_default")), None)
        step.branch = next((index for index, result in results.items() if result is True), default)
        if step.branch is None:
            step.fail(step.passed_over or "no branch matches, and none is the default")
    if step.branch is not None:
        target = block_after(run, block, step)
        end = "the end of this pass" if block.scope.loop else "the end of the workflow"
        step.note = f"takes branch {step.branch}, to {target or end}"
    run.record(block, step, _output(run, block, step.branch, results) | given)


def can_go_on(block: Block, step: Step) -> bool:
    """Whether the next block runs after this step, because it completed or `continue_on_failure` applies."""
    return step.status is Status.COMPLETED or (step.can_continue and block.flag("continue_on_failure"))


def block_after(run: SimulatedRun, block: Block, step: Step) -> Block | None:
    """Return the block that runs after this step, following the branch that it took, or None at the end."""
    targets = run.workflow.graphs[block.scope].target
    if block.branches is None or (step.branch is None and step.status is Status.COMPLETED):
        return targets.get(block)
    taken = None if step.branch is None else targets.get(block.branches[step.branch])
    # Only at the top level does a branch without a target go on to where the branches meet.
    return taken or (None if block.scope.loop else targets.get(block))


def _evaluate_conditions(run: SimulatedRun, block: Block, step: Step) -> dict[int, bool | Unknown | None]:
    """Evaluate conditions until one is true. Returns the results by branch index, with None for an error."""
    results: dict[int, bool | Unknown | None] = {}
    # Skyvern asks the model about all of its branches at the start, even if an earlier one will match.
    if (no_page := first_unmet(run, block)) and no_page.ending:
        run.variables.browser |= no_page.ending.opens
    for index, branch in enumerate(block.branches or ()):
        if branch.flag("is_default"):
            continue
        expression = branch.data["criteria"]["expression"]
        rendered = run.render(block, f"branch_conditions[{index}].criteria.expression", expression)
        step.rendered.append(rendered)
        by_model = not templates.is_one_expression(expression)
        if by_model and no_page:
            results[index], step.passed_over, step.excuse = None, f"it {no_page.fault}", no_page.excuse
        else:
            results[index] = None if rendered.error and not by_model else is_true(rendered, by_model=by_model)
        if results[index] is True:
            break
    return results


def _go_on_undecided(run: SimulatedRun, block: Block, step: Step, why: Unknown) -> None:
    """Handle a conditional whose branch is unknown: skip to where its branches meet, with their outputs unknown."""
    graph = run.workflow.graphs[block.scope]
    merge = graph.target.get(block)
    step.note = "the branch is unknown" + (f"; going on at {merge}" if merge else "")
    advice = f'to choose it, give {block} the output {{"branch_index": 0}}'
    run.doubt(step, f"the branch is unknown, since {why.reason}; {advice}")
    unknown = Unknown(f"the branch of {block} is unknown")
    for skipped in graph.reach(graph.successors(block), stop=merge):
        for inner in skipped.walk():
            run.variables.set_output(inner, unknown)
    run.record(block, step, unknown)


def _output(
    run: SimulatedRun, block: Block, taken: int | None, results: dict[int, bool | Unknown | None]
) -> dict[str, Any]:
    """Build the output that Skyvern gives a conditional block."""
    branches = block.branches or []
    generated = Unknown("Skyvern makes that part of a conditional's output", is_text=True)
    matched_by_criteria = taken is not None and not branches[taken].flag("is_default")
    criteria = [_criteria(branch) for branch in branches]
    evaluations = []
    for index, branch in enumerate(branches[: (taken or 0) + 1] if matched_by_criteria else branches):
        kind, expression = criteria[index]
        result = results.get(index)
        shown = {"rendered_expression": generated if kind else None} if index == taken else {}
        evaluations.append(
            {
                "branch_id": generated,
                "branch_index": index,
                "criteria_type": kind,
                "original_expression": expression,
                **shown,
                "result": index == taken if isinstance(result, Unknown) else result,
                "is_matched": index == taken,
                "is_default": branch.flag("is_default"),
                NEXT: _target(run, branch),
                "error": unknown_error_message(block) if index in results and result is None else None,
            }
        )
    chosen = None if taken is None else branches[taken]
    kind, expression = (None, None) if taken is None else criteria[taken]
    target = _target(run, chosen) if chosen else None
    asks_model = any(one == "prompt" for one, _ in criteria) and Browser.PAGE in run.variables.browser
    from_model = Unknown(f"a model judges {block}") if asks_model else None
    output = {
        "branch_taken": target,
        "branch_index": taken,
        "branch_id": generated if chosen else None,
        "branch_description": chosen.data.get("description") if chosen else None,
        "criteria_type": kind,
        "criteria_expression": expression,
        NEXT: target,
        "evaluations": evaluations,
        "llm_response": from_model,
        "llm_prompt": from_model,
    }
    if chosen and any(result is None for result in results.values()):
        output["evaluation_error"] = unknown_error_message(block)
    return output


def _criteria(branch: Part) -> tuple[str | None, str | None]:
    """Return a branch's criteria type and expression. Skyvern infers the type, whatever the text says."""
    if branch.flag("is_default"):
        return None, None
    expression = branch.data["criteria"]["expression"]
    return "jinja2_template" if templates.is_one_expression(expression) else "prompt", expression


def _target(run: SimulatedRun, branch: Part) -> str | None:
    label = run.workflow.target(branch)
    return None if label and label == run.workflow.finally_label else label
