"""What the checks report, and how two reports are compared."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple


class Severity(Enum):
    ERROR = "error"
    WARNING = "warning"


class Identity(NamedTuple):
    """With its rule and path, this tells one error from another. A message cannot: many faults share their words."""

    owner: str
    """The label of its block, or the key of its parameter."""
    subject: str
    """A fingerprint of the text or value that is at fault."""


def fingerprint(text: str) -> str:
    """Stands for a text that may be long, or hold a secret."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


@dataclass(frozen=True)
class Diagnostic:
    """One problem. Lines and columns count from 1, and the end is exclusive.

    A message states the fault, and then, after "; ", any advice. `suggestion` is the text that was probably meant.
    """

    severity: Severity
    rule: str
    message: str
    line: int = 1
    column: int = 1
    end_line: int = 1
    end_column: int = 1
    path: str = ""
    block_label: str = ""
    suggestion: str = ""
    identity: Identity | None = field(default=None, compare=False, repr=False)
    """For `new_errors`, and never shown. The checks give one to every error."""

    def __str__(self) -> str:
        return f"{self.line}:{self.column} {self.message} [{self.rule}]"


def errors_in(diagnostics: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(d for d in diagnostics if d.severity is Severity.ERROR)


def new_errors(before: Sequence[Diagnostic], after: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The errors of `after` that `before` does not have. An error stays the same when its block moves or is renamed."""
    old, new = list(errors_in(before)), list(errors_in(after))
    for identity in (_wherever_it_is, _whatever_it_is_called):
        old, new = _without(old, new, identity), _without(new, old, identity)
    return new


def _without(
    these: list[Diagnostic], those: list[Diagnostic], key: Callable[[Diagnostic], Hashable]
) -> list[Diagnostic]:
    spare = Counter(map(key, those))
    left = []
    for diagnostic in these:
        spare[key(diagnostic)] -= 1
        if spare[key(diagnostic)] < 0:
            left.append(diagnostic)
    return left


_OWNER_PATH = re.compile(r"^(?:workflow_definition\.?)?(?:(?:loop_)?blocks\[\d+\]\.?)*")


def _identity(diagnostic: Diagnostic) -> Identity:
    return diagnostic.identity or Identity(diagnostic.block_label, diagnostic.message)


def _wherever_it_is(diagnostic: Diagnostic) -> Hashable:
    within_owner = re.sub(r"\[\d+\]", "[]", _OWNER_PATH.sub("", diagnostic.path))
    return diagnostic.rule, within_owner, _identity(diagnostic)


def _whatever_it_is_called(diagnostic: Diagnostic) -> Hashable:
    return diagnostic.rule, diagnostic.path, _identity(diagnostic).subject
