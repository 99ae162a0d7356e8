"""Walks a workflow as a run would, with sample values and no browser, network or model.

This is the one place that runs a user's templates. Jinja's sandbox keeps them from reaching anything, but not from
taking for ever, so a service calls it in a worker process under caps on time and memory.
"""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from . import templates
from .analysis import Analysis
from .checking import check
from .diagnostics import Diagnostic
from .limits import DEFAULT_LIMITS, Limits
from .model import Block, Scope, Workflow
from .reading import read_or_empty
from .references import template_at, template_places
from .rendering import UNKNOWN, Rendered, Renderer
from .schema import LOGIN_SUFFIXES, RUN_VARIABLES
from .values import cast_default
from .wording import advice, format_path, nearest, quote

SECONDS = 5
MEMORY_BYTES = 256 << 20
"""Caps that suit a call of `dry_run` on the largest workflow."""

MAX_BLOCK_RUNS = 10_000
MAX_PASSES = 1000  # Skyvern's own limit for a loop.
SHOWN_PASSES = 3
SHOWN_FIELDS = 100
SHOWN_CHARACTERS = 200_000


class Outcome(Enum):
    COMPLETED = "completed"
    TERMINATED = "terminated"
    FAILED = "failed"
    UNKNOWN = "unknown"
    INVALID = "invalid"


class SampleError(ValueError):
    """A sample value does not belong to the workflow. `field` is "parameters" or "outputs"."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass
class Step:
    label: str
    block_type: str
    passes: tuple[int, ...]
    """For each loop around it, outermost first, the pass from 0."""
    rendered: list[Rendered] = field(default_factory=list)
    note: str = ""
    """What a conditional or loop decided, or why the block failed."""


@dataclass
class DryRunResult:
    outcome: Outcome
    message: str
    steps: list[Step] = field(default_factory=list)
    omitted_steps: int = 0
    errors: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        lines = [f"Outcome: {self.outcome.value}. {self.message}", *map(str, self.errors[:20])]
        room, omitted = 20_000, self.omitted_steps
        for step in self.steps:
            indent = "  " * len(step.passes)
            title = f"{indent}{step.label} ({step.block_type}{f', pass {step.passes[-1]}' if step.passes else ''})"
            shown = [f"{title}: {step.note}" if step.note else title, *(f"{indent}    {r}" for r in step.rendered)]
            room -= sum(map(len, shown))
            lines += shown if room > 0 else []
            omitted += room <= 0
        return "\n".join(lines + ([f"{omitted:,} more steps were walked and are not shown."] if omitted else []))


def dry_run(
    text: str, parameters: Mapping[str, Any], outputs: Mapping[str, Any], *, limits: Limits = DEFAULT_LIMITS
) -> DryRunResult:
    """`parameters` are by key and `outputs` by label. A conditional's output may choose its `branch_index`.

    Every block is taken to succeed unless one of its templates fails. Raises SampleError.
    """
    # In masked text, a placeholder may stand where a number was.
    passed_over = "invalid-default" if "__MASKED_" in text else ""
    if errors := tuple(error for error in check(text, limits=limits).errors if error.rule != passed_over):
        return DryRunResult(Outcome.INVALID, "The workflow has errors, so it cannot run.", errors=errors)
    return _Run(read_or_empty(text), parameters, outputs).walk()


class _Ended(Exception):
    def __init__(self, outcome: Outcome, message: str, block: Block) -> None:
        self.outcome, self.message, self.block = outcome, message, block


class _Run:
    def __init__(self, workflow: Analysis, parameters: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        self.workflow, self.graphs = workflow, workflow.graphs
        self.renderer = Renderer()
        self.outputs = _outputs_by_label(workflow, outputs)
        self.values = dict.fromkeys(RUN_VARIABLES, UNKNOWN) | {"workflow_title": workflow.title}
        self.values |= _parameter_values(workflow, parameters)
        self.contexts = [p for p in workflow.parameters if p.type == "context" and p.key not in parameters]
        self.result = DryRunResult(Outcome.COMPLETED, "Every block on the path ran.")
        self.block_runs, self.room = 0, SHOWN_CHARACTERS

    def walk(self) -> DryRunResult:
        last = self.graphs[self.workflow.top].finally_block
        try:
            self._walk(self.workflow.top, {}, ())
        except _Ended as end:
            self.result.outcome, self.result.message = end.outcome, end.message
        try:
            if last:
                self._run(last, {}, ())
        except _Ended as end:
            self.result.outcome, self.result.message = end.outcome, end.message
        return self.result

    def _walk(self, scope: Scope, loop: dict[str, Any], passes: tuple[int, ...]) -> None:
        block = next(iter(self.graphs[scope].entries), None)
        while block:
            block = self._run(block, loop, passes)

    def _run(self, block: Block, loop: dict[str, Any], passes: tuple[int, ...]) -> Block | None:
        """Run one block, and return the next."""
        self.block_runs += 1
        if self.block_runs > MAX_BLOCK_RUNS:
            raise _Ended(Outcome.UNKNOWN, f"The dry run stopped at its limit of {MAX_BLOCK_RUNS:,} steps.", block)
        step = Step(block.label, block.type, passes)
        is_shown = self.room > 0 and max(passes, default=0) < SHOWN_PASSES
        if is_shown:
            self.result.steps.append(step)
        following = self.graphs[block.scope].target.get(block)
        own: dict[str, Any] = {block.label: loop} if loop else {}  # `<own label>.current_value` works too.
        values = ChainMap(loop, own, self._context_values(block, loop), self.values)
        try:
            if block.branches is not None:
                following = self._branch(block, step, values)
            elif block.body:
                self._loop(block, block.body, step, values)
            else:
                self._act(block, step, values)
        except _Ended as end:
            if end.outcome is Outcome.UNKNOWN or end.block.type == "terminate" or not block.flag("continue_on_failure"):
                if not is_shown and end.block is block and self.room > -SHOWN_CHARACTERS:
                    self.result.steps.append(step)  # It explains the outcome.
                    is_shown = True
                raise
        finally:
            self.result.omitted_steps += not is_shown
            self.room -= (100 + sum(100 + len(r.field + r.text) for r in step.rendered)) * is_shown
        self._set_output(block, self.outputs.get(block.label, UNKNOWN), loop)
        return following

    def _render(self, name: str, template: str, step: Step, values: Mapping[str, Any]) -> Rendered:
        rendered = self.renderer.render(name, template, values)
        step.rendered[SHOWN_FIELDS - 1 :] = [rendered]  # The last one may explain a failure.
        return rendered

    def _fail(self, block: Block, step: Step, reason: str, outcome: Outcome = Outcome.FAILED) -> _Ended:
        step.note = reason
        return _Ended(outcome, f"It ends at {block}: {reason}.", block)

    def _act(self, block: Block, step: Step, values: Mapping[str, Any]) -> None:
        for place in template_places(block):
            name, template = format_path(place.steps), template_at(place)[0]
            if templates.has_template(template) and self._render(name, template, step, values).error:
                raise self._fail(block, step, f"{name} cannot be rendered")
        if block.type == "terminate":
            raise self._fail(block, step, "the block terminates the run", Outcome.TERMINATED)

    def _holds(self, owner: Block, name: str, criteria: Any, step: Step, values: Mapping[str, Any]) -> bool | None:
        """None if only a model, or a value that was not given, could tell."""
        expression = criteria["expression"]
        rendered = self._render(name, expression, step, values)
        # A loop keeps the type that it declares. A branch's is worked out from its text.
        by_jinja = criteria.get("criteria_type") != "prompt" if owner.body else templates.is_one_expression(expression)
        if rendered.error and owner.body:
            raise self._fail(owner, step, "its condition cannot be rendered")
        if rendered.error:
            return False  # Skyvern passes over such a branch.
        return _is_true(rendered.text) if by_jinja and not rendered.unknown_names else None

    def _branch(self, block: Block, step: Step, values: Mapping[str, Any]) -> Block | None:
        graph, branches = self.graphs[block.scope], block.branches or []
        merge = graph.target.get(block)
        sample = self.outputs.get(block.label)
        chosen = sample.get("branch_index") if isinstance(sample, dict) else None
        for index, branch in enumerate(branches):
            if chosen is None and not branch.flag("is_default"):
                name = f"branch_conditions[{index}].criteria.expression"
                holds = self._holds(block, name, branch.data["criteria"], step, values)
                if holds is None:
                    return self._undecided(block, step, merge)
                chosen = index if holds else None
        if chosen is None:
            chosen = next((index for index, branch in enumerate(branches) if branch.flag("is_default")), None)
        if chosen is None:
            raise self._fail(block, step, "no branch matches, and none is the default")
        target = graph.target.get(branches[chosen]) or (None if block.scope.loop else merge)
        step.note = f"takes branch {chosen}" + (f", to {target}" if target else ", which leads nowhere")
        return target

    def _undecided(self, block: Block, step: Step, merge: Block | None) -> Block | None:
        """Go on where the branches meet, knowing nothing of what lay between."""
        graph = self.graphs[block.scope]
        step.note = "the branch is unknown" + (f"; going on at {merge}" if merge else "")
        for skipped in graph.reach(graph.successors(block), stop=merge):
            for inner in skipped.walk():
                self._set_output(inner, UNKNOWN, {})
        self._in_doubt(
            f'The branch of {block} is unknown. To choose it, give that block the output {{"branch_index": 0}}.'
        )
        return merge

    def _in_doubt(self, message: str) -> None:
        if self.result.outcome is Outcome.COMPLETED:
            self.result.outcome, self.result.message = Outcome.UNKNOWN, message

    def _loop(self, block: Block, body: Scope, step: Step, values: "ChainMap[str, Any]") -> None:
        items = self._items(block, values) if block.type == "for_loop" else None
        if items == [] and not block.flag("complete_if_empty"):
            raise self._fail(block, step, "its list is empty, and complete_if_empty is not set", Outcome.TERMINATED)
        for index in range(MAX_PASSES + 1):
            loop = {"current_index": index}
            if items is None:
                condition = block.data["condition"]
                goes_on = self._holds(block, "condition.expression", condition, step, values.new_child(loop))
                del step.rendered[SHOWN_PASSES:-1]
            elif items is UNKNOWN:
                goes_on, loop = None, loop | {"current_value": UNKNOWN, "current_item": UNKNOWN}
            elif goes_on := index < len(items):
                loop |= {"current_value": items[index], "current_item": items[index]}
            if goes_on is False:
                return
            if index == MAX_PASSES:
                raise self._fail(block, step, f"it is still going after Skyvern's limit of {MAX_PASSES} passes")
            step.note = f"{index + 1} {'passes' if index else 'pass'}"
            try:
                self._walk(body, loop, (*step.passes, index))
            except _Ended as end:
                skips = block.flag("next_loop_on_failure") or end.block.flag("next_loop_on_failure")
                if end.outcome is Outcome.UNKNOWN or end.block.type == "terminate" or not skips:
                    raise
            if goes_on is None:
                step.note = "the number of passes is unknown; one is shown"
                self._in_doubt(f"How often {block} repeats is unknown.")
                return

    def _items(self, block: Block, values: Mapping[str, Any]) -> Any:
        """A list, or UNKNOWN."""
        if reference := block.text("loop_variable_reference"):
            items = self.renderer.evaluate(re.sub(r"\A\s*\{\{|\}\}\s*\Z", "", reference), values)
        else:
            items = values.get(block.text("loop_over_parameter_key"), UNKNOWN)
            items = items.get("extracted_information", items) if isinstance(items, dict) else items
        return items if items is UNKNOWN or isinstance(items, list) else [items]

    def _set_output(self, block: Block, output: Any, loop: dict[str, Any]) -> None:
        self.values[f"{block.label}_output"] = self.values[block.label] = output
        if isinstance(output, dict):
            second_name = {"output": output["extracted_information"]} if "extracted_information" in output else {}
            self.values[block.label] = {**loop, **output, **second_name}

    def _context_values(self, block: Block, loop: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for parameter in self.contexts:
            key = parameter.text("source_parameter_key")
            source = found.get(key, self.values.get(key))
            if block.scope.loop and block.scope.loop.text("loop_over_parameter_key") == key:
                source = loop.get("current_value")
            if isinstance(source, dict):
                source = source.get("extracted_information", source)
            found[parameter.key] = source.get(parameter.key) if isinstance(source, dict) else source
        return found


def _is_true(text: str) -> bool:
    text = text.strip().lower()
    try:
        return float(text) != 0
    except ValueError:
        return text not in ("", "false", "no", "n", "off", "null", "none")


def _parameter_values(workflow: Workflow, given: Mapping[str, Any]) -> dict[str, Any]:
    for key in given.keys() - workflow.by_key.keys() - RUN_VARIABLES:
        hint = advice(nearest(key, workflow.by_key), workflow.by_key)
        raise SampleError("parameters", f"the workflow has no parameter {quote(key)}{hint}")
    values = dict(given)
    for parameter in workflow.parameters:
        for suffix in LOGIN_SUFFIXES:
            values.setdefault(parameter.key + suffix, UNKNOWN)
        kind = parameter.text("workflow_parameter_type")
        value = given.get(parameter.key, parameter.data.get("default_value"))
        try:
            is_known = parameter.key in given or not (
                value is None or kind == "credential_id" or "__MASKED_" in str(value)
            )
            values[parameter.key] = cast_default(kind, value) if is_known else UNKNOWN
        except ValueError:
            raise SampleError("parameters", f"{parameter} is of type {kind}, and {quote(value)} is not") from None
    return values


def _outputs_by_label(workflow: Workflow, given: Mapping[str, Any]) -> dict[str, Any]:
    outputs = {}
    for name, output in given.items():
        block = workflow.by_label.get(name) or workflow.output_of(name)
        if block is None:
            hint = advice(nearest(name, workflow.by_label), workflow.by_label)
            raise SampleError("outputs", f"the workflow has no block {quote(name)}{hint}")
        index = output.get("branch_index", 0) if block.branches and isinstance(output, dict) else 0
        if type(index) is not int or not 0 <= index < len(block.branches or [0]):
            raise SampleError("outputs", f"{block} has no branch with the index {quote(index)}; they count from 0")
        outputs[block.label] = output
    return outputs
