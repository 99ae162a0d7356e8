"""Holds the copy of a workflow that the repair steps change, and their record of what they did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..checks.check import offsets_of
from ..document.source import Source
from ..document.tree import editable_copy
from ..model.analysis import Analysis, Finding
from ..model.parts import Form, Part, Workflow
from ..stored_form.from_stored import as_whole_workflow, unconvert
from ..wording import Path


@dataclass(frozen=True)
class PendingRepair:
    """A repair located by an offset in the partly repaired text. `Repair` has the line in the original instead."""

    rule: str
    message: str
    offset: int = 0
    block_label: str = ""
    guessed: bool = False


class WorkingCopy:
    """An editable copy of a workflow's data. A step changes `root`, and calls `record` or `guess` for each change."""

    def __init__(self, source: Source, form: Form, whole: bool) -> None:
        self.source, self.form, self.whole = source, form, whole
        self.root: dict[Any, Any] = editable_copy(source.root)
        if form is Form.EXPORT:
            unconvert(Workflow(source, self.root))
        self.workflow = Analysis(source, self.root)
        """This is a view of the data as it was when the running step began."""
        self.repairs: list[PendingRepair] = []
        self.guessing = False
        """This is set by the first guess. Whatever follows may rest on that guess, and so is a guess too."""

    def run(self, step: Callable[["WorkingCopy"], None]) -> bool:
        """Run a step, and tell whether it changed anything."""
        count = len(self.repairs)
        step(self)
        if changed := len(self.repairs) > count:
            self.workflow = Analysis(self.source, self.root)
        return changed

    def record(self, rule: str, part: Part, steps: Path, message: str) -> None:
        offset, _ = offsets_of(self.source, Finding(part, steps, message))
        self.repairs.append(PendingRepair(rule, message, offset, part.block.label if part.block else "", self.guessing))

    def guess(self, rule: str, part: Part, steps: Path, message: str) -> None:
        self.guessing = True
        self.record(rule, part, steps, message)

    def finish(self) -> list[PendingRepair]:
        """Return all the repairs, after converting an export or a lone definition to a complete workflow if needed."""
        # An export was repaired as what it was before conversion, so that is how it is written.
        if self.form is Form.EXPORT and (self.repairs or self.whole):
            message = "turned the export into a workflow that Skyvern's create API takes"
        elif self.form is Form.DEFINITION and self.whole:
            message = "put the definition under workflow_definition, with a title"
        else:
            return self.repairs
        self.root = as_whole_workflow(self.root)
        return [PendingRepair("workflow-form", message), *self.repairs]
