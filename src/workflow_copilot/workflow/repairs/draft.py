"""The copy of a workflow that repair steps change, and their notes on what they did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..analysis import Analysis, Finding
from ..checking import offsets_of
from ..exporting import as_whole_workflow, unconvert
from ..model import Form, Part, Workflow
from ..source import Source
from ..tree import thaw
from ..wording import Path


@dataclass(frozen=True)
class Note:
    rule: str
    message: str
    offset: int = 0
    block_label: str = ""
    guessed: bool = False


class Draft:
    def __init__(self, source: Source, form: Form, whole: bool) -> None:
        self.source, self.form, self.whole = source, form, whole
        self.root: dict[Any, Any] = thaw(source.root)
        if form is Form.EXPORT:
            unconvert(Workflow(source, self.root))
        self.workflow = Analysis(source, self.root)
        """A view of the draft as it was when the running step began."""
        self.notes: list[Note] = []
        self.guessing = False
        """Once a guess is made, whatever follows may rest on it and is a guess too."""

    def run(self, step: Callable[["Draft"], None]) -> bool:
        """Whether the step changed anything."""
        count = len(self.notes)
        step(self)
        if len(self.notes) > count:
            self.refresh()
        return len(self.notes) > count

    def refresh(self) -> None:
        self.workflow = Analysis(self.source, self.root)

    def note(self, rule: str, part: Part, steps: Path, message: str) -> None:
        offset, _ = offsets_of(self.source, Finding(part, steps, message))
        self.notes.append(Note(rule, message, offset, part.block.label if part.block else "", self.guessing))

    def guess(self, rule: str, part: Part, steps: Path, message: str) -> None:
        self.guessing = True
        self.note(rule, part, steps, message)

    def finish(self) -> list[Note]:
        """The notes, once the draft has been given the form that it is to be written in."""
        # An export was repaired as what it was before conversion, so that is how it is written.
        if self.form is Form.EXPORT and (self.notes or self.whole):
            message = "turned the export into a workflow that Skyvern's create API takes"
        elif self.form is Form.DEFINITION and self.whole:
            message = "put the definition under workflow_definition, with a title"
        else:
            return self.notes
        self.root = as_whole_workflow(self.root)
        return [Note("workflow-form", message), *self.notes]
