"""Defines a rule: a function that yields findings, with a name, a severity and its documentation.

A rule's docstring says what it finds, then why that matters, and ends with an example under "Example:". The example is
a diff from a workflow that gets the finding to one that gets none. Tests check both, and `make generate` writes
docs/rules.md from the docstrings.
"""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..diagnostics import Severity
from ..model.analysis import Analysis, Finding

Find = Callable[[Analysis], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    find: Find
    doc: str

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.doc).partition("\n\nExample:\n")[0]

    @property
    def example(self) -> str:
        return textwrap.dedent(self.doc.partition("Example:\n")[2]).rstrip()

    def example_workflow(self, *, corrected: bool) -> str:
        """Return the example's faulty or corrected workflow, adding the `parameters: []` that examples leave out."""
        other_side = "-" if corrected else "+"
        lines = [line[2:] for line in self.example.splitlines() if not line.startswith(other_side)]
        keys = {line.partition(":")[0] for line in lines}
        if "blocks" in keys and "parameters" not in keys:
            lines.append("parameters: []")
        return "\n".join(lines) + "\n"


def rule(name: str, severity: Severity) -> Callable[[Find], Rule]:
    """Return a decorator that makes a Rule of a function which yields findings. Its docstring documents the rule."""
    return lambda find: Rule(name, severity, find, find.__doc__ or "")
