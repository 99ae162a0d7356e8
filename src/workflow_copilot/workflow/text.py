"""Holds a workflow's text together with what is known of it, so that it is parsed and checked only once."""

import contextlib
from collections.abc import Iterable
from functools import cached_property

from .checks.check import diagnose, has_errors
from .checks.read import analyse, read_or_empty
from .diagnostics import Diagnostic, errors_in
from .document.source import Source, SourceError
from .limits import DEFAULT_LIMITS, Limits
from .model.analysis import Analysis
from .secrets.in_workflow import Secrets
from .secrets.redact import Redactor


class WorkflowText:
    """A workflow's text, whose properties are each computed on first use. Callers must not modify their values."""

    def __init__(self, text: str, limits: Limits = DEFAULT_LIMITS) -> None:
        self.text = text
        self.limits = limits

    @cached_property
    def source(self) -> Source:
        """The parsed YAML or JSON. Raises SourceError if the text cannot be parsed."""
        return Source(self.text, self.limits)

    @property
    def parses(self) -> bool:
        try:
            return self.source is not None
        except SourceError:
            return False

    @cached_property
    def workflow(self) -> Analysis:
        """The blocks and parameters of the text. Raises SourceError if it cannot be read as a workflow."""
        return analyse(self.source)

    @cached_property
    def workflow_or_empty(self) -> Analysis:
        """The workflow even if it exceeds `limits`, or an empty one if the text cannot be read. For views and diffs."""
        try:
            return self.workflow
        except SourceError:
            return read_or_empty(self.text)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The findings of all rules. An export or a lone `workflow_definition` gets the error `workflow-form`."""
        try:
            return diagnose(self.workflow, whole=True)
        except SourceError as error:
            return (error.diagnostic,)

    @cached_property
    def errors(self) -> tuple[Diagnostic, ...]:
        with contextlib.suppress(SourceError):
            if not has_errors(self.workflow):
                return ()
        return errors_in(self.diagnostics)

    @property
    def errors_except_form(self) -> tuple[Diagnostic, ...]:
        """The errors that prevent a simulation: all but `workflow-form`, since an export can be simulated too."""
        return tuple(error for error in self.errors if error.rule != "workflow-form")

    @cached_property
    def secrets(self) -> Secrets:
        try:
            return self.workflow.secrets
        except SourceError:
            return Secrets(self.text)

    @property
    def masked(self) -> "WorkflowText":
        """The text with placeholders for its secrets, which is what the model may see."""
        return self.changed_to(self.secrets.masked)

    def changed_to(self, text: str | Source) -> "WorkflowText":
        """Wrap a new version of the text, with the same limits. Pass its `Source` to save parsing it again."""
        if isinstance(text, str):
            return self if text == self.text else self._other(text)
        other = self.changed_to(text.bom + text.text)
        vars(other).setdefault("source", text)
        return other

    def _other(self, text: str) -> "WorkflowText":
        """Wrap another text. A worker's cache overrides this to reuse the texts that it holds."""
        return WorkflowText(text, self.limits)


def redactor_for(texts: Iterable[WorkflowText]) -> Redactor:
    """Return one redactor for the secrets of all these texts."""
    return Redactor(value for text in texts for value in text.secrets.redactor.values)
