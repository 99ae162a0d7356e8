"""Mends errors, and reports each change.

Text that cannot be read is mended as text (`syntax`). After that, the steps change a thawed copy of the data, which is
spliced back once. A step acts only on an error, so a valid workflow is left alone.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from ..analysis import Analysis
from ..checking import Locate, Report, analyse, check, diagnose, secret_hider
from ..diagnostics import errors_in
from ..limits import DEFAULT_LIMITS, Limits
from ..offsets import Patchwork
from ..source import Lines, Source, SourceError
from ..splice import SpliceError, rewrite
from . import fields, guesses, links, names, syntax
from .draft import Draft, Note

_SAFE_STEPS = (
    fields.mend_types,
    fields.mend_values,
    fields.add_missing,
    names.mend_names,
    names.mend_duplicates,
    names.mend_parameters,
    links.mend_finally,
    links.mend_targets,
    links.cut_cycles,
    links.join_chains,
    links.mend_order,
    links.mend_version,
)
_GUESSING_STEPS = (
    guesses.guess_types,
    guesses.guess_names,
    guesses.guess_finally,
    guesses.guess_targets,
    guesses.guess_wiring,
)
# One repair can bring another fault to light, but never many times over.
_MOST_ROUNDS = 20


class RepairMode(Enum):
    NONE = "none"
    SAFE = "safe"
    """Only where one reading is plainly meant."""
    BEST_EFFORT = "best-effort"
    """Also guesses, until the blocks make one runnable graph."""


@dataclass(frozen=True)
class Repair:
    rule: str
    """The rule whose error this mends."""
    message: str
    guessed: bool = False
    line: int = 1
    block_label: str = ""

    def __str__(self) -> str:
        return f"{self.line} {self.message}{' (a guess)' if self.guessed else ''} [{self.rule}]"


@dataclass(frozen=True)
class Repaired(Report):
    """The diagnostics are those that are left after repair. `form` is that of the text that was sent."""

    text: str = ""
    repairs: tuple[Repair, ...] = ()
    input_valid: bool = False


class Outcome(NamedTuple):
    result: Repaired
    workflow: Analysis | None
    """Of the repaired text, if that can be read."""
    locate: Locate


def repair(
    text: str,
    mode: RepairMode = RepairMode.SAFE,
    *,
    whole: bool = False,
    positions_in_result: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Repaired:
    """Positions are in the text that was sent. With `positions_in_result`, diagnostics are placed in the result."""
    return run_repair(text, mode, whole=whole, positions_in_result=positions_in_result, limits=limits).result


def run_repair(text: str, mode: RepairMode, *, whole: bool, positions_in_result: bool, limits: Limits) -> Outcome:
    history = _History(text)
    try:
        source = _read(text, mode, limits, history)
        workflow = analyse(source)
    except SourceError as error:
        # If the fault was found in mended text, its place there means nothing in the text that is given back.
        diagnostics = check(text, limits=limits).diagnostics if history.repairs else (error.diagnostic,)
        return Outcome(Repaired(diagnostics, text=text), None, history.locate)
    form, locate = workflow.form, None if positions_in_result else history.locate
    diagnostics = diagnose(workflow, whole=whole, locate=locate)
    input_valid = not history.repairs and not errors_in(diagnostics)
    if mode is not RepairMode.NONE and errors_in(diagnostics) and (mended := _mend(workflow, mode, whole, history)):
        workflow = mended
        diagnostics = diagnose(workflow, whole=whole, locate=locate)
    text = workflow.source.bom + workflow.source.text if history.repairs else text
    return Outcome(
        Repaired(diagnostics, workflow.title, form, text, tuple(history.repairs), input_valid), workflow, history.locate
    )


class _History:
    """The changes so far, and the way back through them to the text that was sent."""

    def __init__(self, text: str) -> None:
        self.lines = Lines(text)
        self.patchworks: list[Patchwork] = []
        self.repairs: list[Repair] = []

    def locate(self, offset: int) -> tuple[int, int]:
        for patchwork in reversed(self.patchworks):
            offset = patchwork.old_offset(offset)
        return self.lines.position(offset)

    def record(self, patchwork: Patchwork, notes: list[Note]) -> None:
        self.repairs += [Repair(n.rule, n.message, n.guessed, self.locate(n.offset)[0], n.block_label) for n in notes]
        self.patchworks.append(patchwork)


def _read(text: str, mode: RepairMode, limits: Limits, history: _History) -> Source:
    if mode is RepairMode.NONE:
        return Source(text, limits)
    changes: list[syntax.Change] = []
    try:
        source = Source(text, limits)
    except SourceError as error:
        if error.rule == "limit-exceeded":
            raise
        mended = syntax.mend(text, limits)
        if mended is None:
            # A fence is no obstacle to repair, so the error to report is the one inside it.
            Source(syntax.without_fences(text), limits)
            raise
        source, changes = mended
    source, json_changes = syntax.mend_json(source)
    for patchwork, notes in (*changes, *json_changes):
        history.record(patchwork, notes)
    return source


def _mend(workflow: Analysis, mode: RepairMode, whole: bool, history: _History) -> Analysis | None:
    draft = Draft(workflow.source, workflow.form, whole)
    for _ in range(_MOST_ROUNDS):
        # A guess is made only when nothing safe is left to do, and one kind at a time, since it may settle the rest.
        changed = [draft.run(step) for step in _SAFE_STEPS]
        if not any(changed) and not (mode is RepairMode.BEST_EFFORT and any(map(draft.run, _GUESSING_STEPS))):
            break
    notes = draft.finish()
    if not notes:
        return None
    try:
        source, patchwork = rewrite(workflow.source, draft.root)
        mended = analyse(source)
    except (SourceError, SpliceError):
        # The repaired text would be past a limit, or cannot be written. The errors stay, and are reported.
        return None
    hide = secret_hider(workflow)
    history.record(patchwork, [replace(note, message=hide(note.message)) for note in notes])
    return mended
