"""Holds the state of a simulation in progress, with the operations that every kind of block needs."""

import functools
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ..format.schema import COMMON_BLOCK_FIELDS, Role, Style
from ..model import templates
from ..model.analysis import Analysis
from ..model.blocks import BLOCKS, types_with
from ..model.blocks.browser_state import left_by
from ..model.blocks.row import Trait
from ..model.parts import Block
from ..model.references import listed_keys
from ..model.shapes import ValueShape
from ..wording import Path, format_path
from .downloads import Downloads
from .page_driver import PageDriver
from .rendering import render
from .steps import LimitReached, Rendered, Step
from .unknown import MAX_DEPTH, Unknown, is_too_deep, map_leaves
from .variables import Variables
from .world import NO_OUTPUT, Question, Request, Response, Result, Status, World

MAX_STEPS = 10_000
MAX_CHARACTERS = 100_000_000

_STRUCTURAL_FIELDS = frozenset([*COMMON_BLOCK_FIELDS.keys() - {"model"}, "loop_blocks", "branch_conditions"])
_IGNORING_THEIR_KEYS = types_with(Trait.IGNORES_ITS_KEYS)
_ONLY_A_NAME = re.compile(r"\s*\{\{\s*(\w+)\s*(?:\|\s*json\s*)?\}\}\s*")
_field_name = functools.lru_cache(4096, typed=True)(format_path)


class CannotRender(Exception):
    """A field of the current block failed to render, which fails the block."""


Action = Callable[["SimulatedRun", Block, Step], None]
"""An action executes one block, and writes the result into the block's step."""


class SimulatedRun:
    def __init__(
        self,
        workflow: Analysis,
        world: World,
        parameters: Mapping[str, Any],
        action: Action,
        runs_code: bool,
        optimistic: bool,
        seconds: float,
    ) -> None:
        self.workflow, self.world, self.runs_code = workflow, world, runs_code
        self.variables = Variables(workflow, parameters)
        self.attempt = 0
        self.steps: list[Step] = []
        self.downloads = Downloads(workflow, self.steps)
        self.first_doubt: Step | None = None
        self.first_assumption: Step | None = None
        self.certain_steps = 0
        self.loop_contexts: dict[str, Any] = {}
        """The context parameters that the loops in progress have filled from their items."""
        self._action, self._optimistic = action, optimistic
        self._characters = 0
        self._fields: dict[Block, tuple[dict[str, Any], list[tuple[str, Style]]]] = {}
        """For each block that has run, its own fields, and those that rendering may change."""
        self._seconds, self.deadline = seconds, time.monotonic() + seconds

    def execute(self, block: Block, passes: tuple[int, ...]) -> Step:
        """Execute one block as a new step. Raises LimitReached."""
        if len(self.steps) >= MAX_STEPS:
            raise LimitReached("one simulation", f"{MAX_STEPS:,} steps")
        if self.steps and time.monotonic() > self.deadline:
            raise LimitReached("one simulation", f"{self._seconds:g} seconds")
        step = Step(block.label, block.type, self.workflow.line_of(block), passes, self.attempt)
        self.steps.append(step)
        try:
            self._action(self, block, step)
        except CannotRender as error:
            step.fail(str(error))
            output = failure_output(block, BLOCKS[block.type].after_a_bad_template)
            if step.rendered and step.rendered[-1].raised:
                output["available_keys"] = Unknown(f"Skyvern lists names for the failure of {block} in its own way")
            self.record(block, step, output)
        if passes and step.status is not Status.COMPLETED and step.output is NO_OUTPUT:
            self.record(block, step, None)  # Later blocks must not see an earlier pass's output.
        return step

    def record(self, block: Block, step: Step, output: Any) -> None:
        """Set a step's output, and make it visible to later templates."""
        step.output = output
        if problem := self.variables.set_output(block, output):
            step.fail(problem)
            if step.passes:
                self.record(block, step, None)

    def leave_null(self, block: Block, step: Step) -> None:
        """Leave what an unhandled exception does in Skyvern: a null output, unless the block already has one."""
        if f"{block.label}_output" not in self.variables.values:
            self.record(block, step, None)

    def doubt(self, step: Step, reason: str) -> None:
        """Record that the simulation cannot tell how the run goes on from this step. Later steps are only a guess."""
        step.unknown = step.unknown or reason
        if self.first_doubt is None:
            self.first_doubt, self.certain_steps = step, len(self.steps)

    def may_fail(self, step: Step, reason: str) -> None:
        """Record that unknown data could make a step fail: as an assumption if optimistic, or else with `doubt`."""
        if self._optimistic:
            step.assumed = step.assumed or f"it does not fail, although {reason}"
            self.first_assumption = self.first_assumption or step
        else:
            self.doubt(step, reason)

    def ask(
        self,
        block: Block,
        step: Step,
        fields: Mapping[str, Any],
        *,
        request: Request | None = None,
        is_computed: bool = False,
    ) -> Result | Response | PageDriver | None:
        """Ask the world for a step's result, HTTP response or browser, and fail the step if the reply says so.

        If the reply is an Unknown, the run is marked as uncertain from here on, and None is returned.
        """
        # A branch or list that needs no model leaves the browser alone.
        if (not is_computed or block.type == "code") and (left := left_by(block)):
            self.variables.browser |= left
        values, step.fields = self.variables.values, fields
        keys = () if block.type in _IGNORING_THEIR_KEYS else listed_keys(block)
        inputs = {key: values[key] for key in keys if key in values} if keys else {}
        answer = self.world.answer(
            Question(block, len(self.steps) - 1, step.passes, fields, request, inputs, is_computed)
        )
        if isinstance(answer, Unknown):
            self.doubt(step, answer.reason)
            return None
        if isinstance(answer, (Result, Response)) and answer.assumed:
            step.assumed = answer.assumed
        if isinstance(answer, Result) and answer.status is not Status.COMPLETED:
            step.fail(answer.reason, answer.status)
        return answer

    def render(
        self, block: Block | None, field: str, template: str, style: Style = Style.TEXT, **more: Any
    ) -> Rendered:
        """Render one template, with `more` as further variables. An error is returned in the result, not raised."""
        for reason in self.variables.summary_errors.values():
            error = f"{reason}, and after that Skyvern renders no field; give that key another name"
            return Rendered(field, template, error=error)

        def values_of(names: Iterable[str]) -> dict[str, Any]:
            seen = self.variables.seen_by(block, names)
            return more | seen if more else seen

        rendered = render(field, template, values_of, style)
        self._characters += len(rendered.text)
        if self._characters > MAX_CHARACTERS:
            raise LimitReached("one simulation", f"{MAX_CHARACTERS:,} rendered characters")
        if len(rendered.text) > MAX_DEPTH and is_too_deep(rendered.value):
            raise LimitReached("one value", f"{MAX_DEPTH} levels of nesting")
        return rendered

    def render_fields(self, block: Block, step: Step, but: Collection[str] = (), **more: Any) -> dict[str, Any]:
        """Render a block's own fields, leaving out its label, links and failure flags. Raises CannotRender.

        The fields in `but` stay as they are written, for a caller that renders them in its own way.
        """
        if block not in self._fields:
            own = {name: value for name, value in block.data.items() if name not in _STRUCTURAL_FIELDS}
            styles = block.shape.templates_in(block.data)
            self._fields[block] = own, [(name, styles[name]) for name in own if name in styles]
        own, with_styles = self._fields[block]
        fields = own.copy()
        for name, style in with_styles:
            if name not in but:
                fields[name] = self.render_value(block, step, (name,), own[name], style, more)
        return fields

    def render_value(
        self, block: Block | None, step: Step, path: Path, value: Any, style: Style, more: Mapping[str, Any]
    ) -> Any:
        """Render every string inside a value. Raises CannotRender."""
        if not isinstance(value, str):
            if isinstance(value, dict):
                return self._render_mapping(block, step, path, value, style, more)
            if isinstance(value, list):
                return [self.render_value(block, step, (*path, i), item, style, more) for i, item in enumerate(value)]
            return value
        is_template = templates.has_template(value)
        # Even with no tag in a text, Jinja changes its line ends and drops the last.
        if not value or not (is_template or value[-1] == "\n" or "\r" in value or self.variables.summary_errors):
            return value
        if style is Style.PAYLOAD and self._is_absent_credential(value):
            return ""
        rendered = self.render(block, _field_name(path), value, style, **more)
        if is_template or rendered.error:
            step.rendered.append(rendered)
        if (rendered.error or rendered.may_fail) and block and block.shape.has_role(path[0], Role.SURVIVES_ERRORS):
            return value if rendered.error else rendered.value
        if rendered.error:
            raise CannotRender(f"{rendered.field} cannot be rendered: {rendered.error}")
        if rendered.hit_undefined:
            self.doubt(step, f"{rendered.field} uses a missing value, unless an unknown value makes it skip that part")
        elif rendered.may_fail:
            self.may_fail(step, f"{rendered.field} may fail to render, since {rendered.may_fail}")
        return rendered.value

    def _is_absent_credential(self, template: str) -> bool:
        """A payload passes on a credential's id if a value names it and no more, and "" if the run has none."""
        named = _ONLY_A_NAME.fullmatch(template)
        parameter = self.workflow.by_key.get(named[1]) if named else None
        if not parameter or parameter.text("workflow_parameter_type") != "credential_id":
            return False
        return self.variables.values.get(parameter.key) is None

    def _render_mapping(
        self,
        block: Block | None,
        step: Step,
        path: Path,
        mapping: dict[Any, Any],
        style: Style,
        more: Mapping[str, Any],
    ) -> Any:
        has_rendered_keys = style is Style.REQUEST
        entries, odd_keys = [], []
        for key, item in mapping.items():
            at = (*path, key)
            value = self.render_value(block, step, at, item, style, more)
            key = self.render_value(block, step, at, key, style, more) if has_rendered_keys else key
            entries.append((key, value))
            if isinstance(key, (dict, list, Unknown)):
                odd_keys.append(key)
        if not odd_keys:
            return dict(entries)
        if not all(isinstance(key, Unknown) for key in odd_keys):
            raise CannotRender(f"a key of {_field_name(path)} comes out as a list or a mapping")
        return odd_keys[0]


def failure_output(block: Block, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Make the output that a row gives for a failure. A value of which the row has only the shape is unknown."""
    message = unknown_error_message(block)

    def filled_in(value: Any) -> Any:
        if not isinstance(value, ValueShape):
            return value
        return message if value.type == "string" else Unknown(message.reason)

    return {name: map_leaves(value, filled_in) for name, value in fields.items()}


def unknown_error_message(block: Block) -> Unknown:
    """Make an Unknown for the error message that Skyvern would write when a block fails."""
    return Unknown(f"Skyvern words the failure of {block} in its own way", text="<Skyvern's message>", is_text=True)
