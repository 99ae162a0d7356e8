"""Defines the result of a simulation: its outcome, its steps, and the templates that each step rendered."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ..diagnostics import Diagnostic
from ..model.blocks.row import Browser
from ..wording import Path, format_path, quote
from .world import NO_OUTPUT, Request, Status


class Outcome(Enum):
    COMPLETED = "completed"
    TERMINATED = "terminated"
    FAILED = "failed"
    CANCELLED = "canceled"
    UNKNOWN = "unknown"
    INVALID = "invalid"


class LimitReached(Exception):
    """A simulation reached a limit and must stop. `limit` is its size ("2 seconds"), and `of` is what it limits."""

    def __init__(self, of: str, limit: str) -> None:
        super().__init__(of, limit)
        self.of, self.limit = of, limit

    def __str__(self) -> str:
        return f"its limit of {self.limit} for {self.of}"


@dataclass(slots=True)
class Rendered:
    """The result of rendering one template."""

    field: str
    """The template's path in its block, such as `body.customer.id`."""
    template: str
    value: Any = None
    """The result: text, or any JSON where `| json` keeps a type. It may be Unknown, or hold unknown parts."""
    text: str = ""
    """The result as text for people. A tag whose value is unknown is left as it was written."""
    unknown_names: tuple[str, ...] = ()
    empty_names: tuple[str, ...] = ()
    """Names and attributes that are undefined at this point, and so came out empty."""
    error: str = ""
    raised: bool = False
    """The error was raised while Jinja ran, and was not found before in the template, or afterwards in its text."""
    may_fail: str = ""
    """Why the template might fail in a real run, if that depends on an unknown value."""
    hit_undefined: bool = False
    """The template failed on an undefined name, but an unknown value might make a real run skip that part."""


@dataclass(slots=True, eq=False)
class Step:
    """One execution of one block."""

    label: str
    block_type: str
    line: int
    passes: tuple[int, ...]
    """The iteration number, from 0, of each loop around the block, outermost first."""
    attempt: int = 0
    """Which attempt of the workflow this is, from 0. A `retry_policy` runs the whole workflow again."""
    rendered: list[Rendered] = field(default_factory=list)
    request: Request | None = None
    fields: Mapping[str, Any] | None = None
    """The block's own fields as it used them, or None if it did not get as far as acting."""
    error_codes: list[tuple[Any, Any]] = field(default_factory=list)
    """The block's error codes and then the workflow's, each with its description, as they were rendered."""
    output: Any = NO_OUTPUT
    status: Status = Status.COMPLETED
    branch: int | None = None
    """The index of the branch that a conditional took."""
    note: str = ""
    """What a conditional or loop decided, or why the block did not complete."""
    passed_over: str = ""
    """Why a conditional could not have a model judge its branches, or ""."""
    assumed: str = ""
    """What the simulator assumed in order to go on, such as that a page did what was asked."""
    unknown: str = ""
    """Why the simulation cannot tell how the run goes on from this step, or ""."""
    can_continue: bool = True
    """This is False for a failure that `continue_on_failure` and `next_loop_on_failure` do not get past."""
    excuse: Browser = Browser.NOTHING
    """SESSION or PROFILE, if the step failed on a demand from which a run that is given one is excused."""
    cause: "Step | None" = None
    """For a loop that did not complete, the step inside it that ended it."""
    loop: "Step | None" = None
    """The step of the innermost loop around this step."""
    loop_values: list[Any] | None = None
    """For a for_loop, the list that it loops over, if that is known."""

    def fail(self, reason: str, status: Status = Status.FAILED) -> None:
        self.status, self.note = status, reason
        self.can_continue &= status is not Status.CANCELLED

    def template_for(self, path: Path) -> Rendered | None:
        """Find the template that made the value at a path such as ("body", "id"), or the nearest value around it."""
        fields = {rendered.field: rendered for rendered in reversed(self.rendered)}
        found = (fields.get(format_path(path[:length])) for length in range(len(path), 0, -1))
        return next(filter(None, found), None)

    @property
    def template_error(self) -> str:
        """The error of the step's first template that failed to render, as a phrase for a message, or ""."""
        for one in self.rendered:
            if one.error:
                return f"{one.field} cannot be rendered: {one.error}"
        return ""

    @property
    def has_problem(self) -> bool:
        """Whether the step did not complete, or completed despite an error, as a conditional can."""
        return self.status is not Status.COMPLETED or bool(self.problem)

    @property
    def problem(self) -> str:
        """What went wrong in the step, as a phrase for a message."""
        if self.status is Status.COMPLETED:
            return self.passed_over or self.template_error
        return self.note.removesuffix(".")

    @property
    def failed_line(self) -> int:
        """The line of a code block's code at which the step failed, or 0."""
        return int(found[1]) if (found := re.match(r"line (\d+) of its code", self.note)) else 0

    @property
    def name(self) -> str:
        """The block's label in quotes, followed by the iteration number of each loop around it."""
        return quote(self.label) + (f" (pass {', '.join(map(str, self.passes))})" if self.passes else "")

    def __str__(self) -> str:
        return f"block {self.name}"


@dataclass
class Simulation:
    outcome: Outcome
    message: str
    """The outcome in a sentence or two, with the block and the reason."""
    steps: list[Step] = field(default_factory=list)
    """All steps, in the order in which they began."""
    ended_at: Step | None = None
    """The step that failed, terminated or cancelled the run."""
    certain_steps: int = 0
    """How many of the steps are sure to happen. The later ones show one way in which the run may go on."""
    limit: LimitReached | None = None
    errors: tuple[Diagnostic, ...] = ()
    """The workflow's errors, if the outcome is INVALID."""

    @property
    def path(self) -> list[str]:
        return [step.label for step in self.steps]

    @property
    def requests(self) -> list[Request]:
        return [step.request for step in self.steps if step.request]

    @property
    def outputs(self) -> dict[str, Any]:
        """The last output of each block that left one, by label."""
        return {step.label: step.output for step in self.steps if step.output is not NO_OUTPUT}
