"""A workflow's text with what is known of it, for steps to hand on so that none reads or checks it again."""

from collections.abc import Iterable
from functools import cached_property

from .checks.check import diagnose
from .checks.read import analyse, read_or_empty
from .diagnostics import Diagnostic, errors_in
from .document.source import Source, SourceError
from .limits import DEFAULT_LIMITS, Limits
from .model.analysis import Analysis
from .secrets.in_workflow import Secrets
from .secrets.redact import Redactor


class WorkflowText:
    """Each property is worked out when it is first asked for. Nobody may change what one returns."""

    def __init__(self, text: str, limits: Limits = DEFAULT_LIMITS) -> None:
        self.text = text
        self.limits = limits

    @cached_property
    def source(self) -> Source:
        """Raises SourceError."""
        return Source(self.text, self.limits)

    @property
    def parses(self) -> bool:
        try:
            return self.source is not None
        except SourceError:
            return False

    @cached_property
    def workflow(self) -> Analysis:
        """Raises SourceError."""
        return analyse(self.source)

    @cached_property
    def workflow_or_empty(self) -> Analysis:
        """For views and comparisons, which also take a text that is broken or past a limit."""
        try:
            return self.workflow
        except SourceError:
            return read_or_empty(self.text)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """As a whole workflow: a bare definition or an export is an error."""
        try:
            return diagnose(self.workflow, whole=True)
        except SourceError as error:
            return (error.diagnostic,)

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return errors_in(self.diagnostics)

    @property
    def errors_except_form(self) -> tuple[Diagnostic, ...]:
        """Those that keep it from being simulated. A bare definition or an export can be."""
        return tuple(error for error in self.errors if error.rule != "workflow-form")

    @cached_property
    def secrets(self) -> Secrets:
        try:
            return self.workflow.secrets
        except SourceError:
            return Secrets(self.text)

    @property
    def masked(self) -> "WorkflowText":
        """What the model may see."""
        return self.changed_to(self.secrets.masked)

    def changed_to(self, text: str | Source) -> "WorkflowText":
        """Another text under the same limits. Give it as a `Source` if it has been read already."""
        if isinstance(text, str):
            return self if text == self.text else self._other(text)
        other = self.changed_to(text.bom + text.text)
        vars(other).setdefault("source", text)
        return other

    def _other(self, text: str) -> "WorkflowText":
        return WorkflowText(text, self.limits)


def redactor_for(texts: Iterable[WorkflowText]) -> Redactor:
    """One for the secrets of all these texts."""
    return Redactor(value for text in texts for value in text.secrets.redactor.values)
