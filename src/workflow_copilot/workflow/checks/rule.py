"""What a rule is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ..diagnostics import Severity
from ..model.analysis import Analysis, Finding


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    summary: str
    find: Callable[[Analysis], Iterable[Finding]]


def rule(name: str, severity: Severity) -> Callable[[Callable[[Analysis], Iterable[Finding]]], Rule]:
    """Make a rule of a function. Its docstring is the rule's summary."""
    return lambda find: Rule(name, severity, find.__doc__ or "", find)
