"""Repairs the errors of a workflow, and reports each change.

A text that cannot be parsed is first repaired as text, in `syntax`. Then the steps below change a working copy of the
data, in rounds until none has anything left to do, and the copy is spliced back once. A step acts only on an error, so
a valid workflow is left alone.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from ..checks.check import Locate, Report, check, diagnose, redacted_messages
from ..checks.read import analyse
from ..diagnostics import errors_in
from ..document.offsets import EditedText
from ..document.source import Lines, Source, SourceError
from ..document.splice import SpliceError, rewrite
from ..limits import DEFAULT_LIMITS, Limits
from ..model.analysis import Analysis
from ..text import WorkflowText
from . import fields, guesses, links, syntax
from .working_copy import PendingRepair, WorkingCopy

_SAFE_STEPS = (
    fields.repair_types,
    fields.repair_values,
    fields.add_missing,
    fields.repair_names,
    fields.repair_duplicates,
    fields.repair_parameters,
    links.repair_finally,
    links.repair_targets,
    links.order_bodies,
    links.cut_cycles,
    links.join_chains,
    links.repair_order,
    links.repair_version,
)
_GUESSING_STEPS = (
    guesses.guess_types,
    guesses.guess_names,
    guesses.guess_finally,
    guesses.guess_targets,
    guesses.guess_links,
)
# One repair can bring another fault to light, but never many times over.
_MOST_ROUNDS = 20


class RepairMode(Enum):
    NONE = "none"
    SAFE = "safe"
    """Repair only where the author's intent is unambiguous."""
    BEST_EFFORT = "best-effort"
    """Also guess, until the blocks make one graph that can run."""


@dataclass(frozen=True)
class Repair:
    """One change made by a repair. `rule` names the error that it removes, and `line` is in the original text."""

    rule: str
    message: str
    guessed: bool = False
    line: int = 1
    block_label: str = ""

    def __str__(self) -> str:
        return f"{self.line} {self.message}{' (a guess)' if self.guessed else ''} [{self.rule}]"


@dataclass(frozen=True)
class Repaired(Report):
    """The repaired text, the repairs, and the remaining diagnostics. `form` and `input_valid` describe the original."""

    text: str = ""
    repairs: tuple[Repair, ...] = ()
    input_valid: bool = False


class RepairDetails(NamedTuple):
    """The result of a repair, with the parsed workflow and the position mapping that `convert` needs."""

    result: Repaired
    workflow: Analysis | None
    """This is the repaired workflow, or None if its text cannot be parsed."""
    locate: Locate
    """This turns an offset in the repaired text into a line and a column of the original text."""


def repair(
    text: str, mode: RepairMode = RepairMode.SAFE, *, whole: bool = False, limits: Limits = DEFAULT_LIMITS
) -> Repaired:
    """Repair a workflow's errors. Every line and column in the result refers to the original text.

    With `whole`, a Skyvern export or a lone `workflow_definition` is an error too, and is turned into a workflow that
    Skyvern's create API takes.
    """
    return run_repair(text, mode, whole=whole, limits=limits).result


def run_repair(text: str, mode: RepairMode, *, whole: bool, limits: Limits) -> RepairDetails:
    """Repair a text as `repair` does, and also return the parsed workflow."""
    history = _History(text)
    try:
        source = _read(WorkflowText(text, limits), mode, history)
        workflow = analyse(source)
    except SourceError as error:
        # If the fault was found in repaired text, its place there means nothing in the text that is given back.
        diagnostics = check(text, limits=limits).diagnostics if history.repairs else (error.diagnostic,)
        return RepairDetails(Repaired(diagnostics, text=text), None, history.locate)
    form, locate = workflow.form, history.locate
    diagnostics = diagnose(workflow, whole=whole, locate=locate)
    input_valid = not history.repairs and not errors_in(diagnostics)
    if (
        mode is not RepairMode.NONE
        and errors_in(diagnostics)
        and (repaired := _repair_data(workflow, mode, whole, history))
    ):
        workflow = repaired
        diagnostics = diagnose(workflow, whole=whole, locate=locate)
    text = workflow.source.bom + workflow.source.text if history.repairs else text
    return RepairDetails(
        Repaired(diagnostics, workflow.title, form, text, tuple(history.repairs), input_valid), workflow, locate
    )


def repair_safely(given: WorkflowText) -> tuple[WorkflowText, tuple[Repair, ...]]:
    """Repair as `repair` does in SAFE mode with `whole`, reusing the parse in `given`. Also return the repairs."""
    if not given.errors:
        return given, ()
    history = _History(given.text)
    try:
        text = given.changed_to(_read(given, RepairMode.SAFE, history))
        workflow = text.workflow
    except SourceError:
        return given, ()
    if text.errors and (repaired := _repair_data(workflow, RepairMode.SAFE, True, history)):
        text = text.changed_to(repaired.source)
    return text, tuple(history.repairs)


class _History:
    """Records the repairs and text edits made so far, to map an offset in the current text back to the original."""

    def __init__(self, text: str) -> None:
        self.lines = Lines(text)
        self.edits: list[EditedText] = []
        self.repairs: list[Repair] = []

    def locate(self, offset: int) -> tuple[int, int]:
        for edited in reversed(self.edits):
            offset = edited.old_offset(offset)
        return self.lines.position(offset)

    def record(self, edited: EditedText, repairs: list[PendingRepair]) -> None:
        self.repairs += [Repair(r.rule, r.message, r.guessed, self.locate(r.offset)[0], r.block_label) for r in repairs]
        self.edits.append(edited)


def _read(given: WorkflowText, mode: RepairMode, history: _History) -> Source:
    """Parse the text, and repair its syntax if the mode allows. Raises SourceError."""
    if mode is RepairMode.NONE:
        return given.source
    changes: list[syntax.Change] = []
    try:
        source = given.source
    except SourceError as error:
        if error.rule == "limit-exceeded":
            raise
        readable = syntax.repair(given.text, given.limits)
        if readable is None:
            # A fence is no obstacle to repair, so the error to report is the one inside it.
            Source(syntax.without_fences(given.text), given.limits)
            raise
        source, changes = readable
    source, json_changes = syntax.repair_json(source)
    for edited, repairs in (*changes, *json_changes):
        history.record(edited, repairs)
    return source


def _repair_data(workflow: Analysis, mode: RepairMode, whole: bool, history: _History) -> Analysis | None:
    """Run the repair steps on the data, write the result into the text, and parse that. Returns None if unchanged."""
    copy = WorkingCopy(workflow.source, workflow.form, whole)
    for _ in range(_MOST_ROUNDS):
        # A guess is made only when nothing safe is left to do, and one kind at a time, since it may settle the rest.
        changed = [copy.run(step) for step in _SAFE_STEPS]
        if not any(changed) and not (mode is RepairMode.BEST_EFFORT and any(map(copy.run, _GUESSING_STEPS))):
            break
    repairs = copy.finish()
    if not repairs:
        return None
    try:
        source, edited = rewrite(workflow.source, copy.root)
        repaired = analyse(source)
    except (SourceError, SpliceError):
        # The repaired text would be past a limit, or cannot be written. The errors stay, and are reported.
        return None
    redacted = redacted_messages(workflow, [made.message for made in repairs])
    history.record(edited, [replace(made, message=redacted[made.message]) for made in repairs])
    return repaired
