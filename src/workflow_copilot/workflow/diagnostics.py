"""Defines the diagnostics that the checks report, and finds which errors a change to a text has added."""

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
    """What an error is about, so that it can be recognized in another version of the text. Messages are too alike."""

    owner: str
    """The label of the error's block, or the key of its parameter."""
    subject: str
    """A fingerprint of the text or value that is at fault."""


def fingerprint(text: str) -> str:
    """Return a hash to keep in place of a text that may be long or hold a secret."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


@dataclass(frozen=True)
class Diagnostic:
    """A diagnostic is one problem in a text. Lines and columns count from 1, and the end is exclusive.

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
    """The checks give every error an identity, which `new_errors` compares. It is never shown."""

    def __str__(self) -> str:
        return f"{self.line}:{self.column} {self.message} [{self.rule}]"


def errors_in(diagnostics: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(d for d in diagnostics if d.severity is Severity.ERROR)


def new_errors(before: Sequence[Diagnostic], after: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Return the errors of `after` that `before` lacks. An error is not new because its block moved or was renamed."""
    old, new = list(errors_in(before)), list(errors_in(after))
    for key in (_key_without_position, _key_without_name):
        old, new = _without(old, new, key), _without(new, old, key)
    return new


def _without(
    these: list[Diagnostic], those: list[Diagnostic], key: Callable[[Diagnostic], Hashable]
) -> list[Diagnostic]:
    """Subtract `those` from `these` as multisets, comparing diagnostics by `key`."""
    unmatched = Counter(map(key, those))
    left = []
    for diagnostic in these:
        unmatched[key(diagnostic)] -= 1
        if unmatched[key(diagnostic)] < 0:
            left.append(diagnostic)
    return left


_OWNER_PATH = re.compile(r"^(?:workflow_definition\.?)?(?:(?:loop_)?blocks\[\d+\]\.?)*")


def _identity(diagnostic: Diagnostic) -> Identity:
    return diagnostic.identity or Identity(diagnostic.block_label, diagnostic.message)


def _key_without_position(diagnostic: Diagnostic) -> Hashable:
    within_owner = re.sub(r"\[\d+\]", "[]", _OWNER_PATH.sub("", diagnostic.path))
    return diagnostic.rule, within_owner, _identity(diagnostic)


def _key_without_name(diagnostic: Diagnostic) -> Hashable:
    return diagnostic.rule, diagnostic.path, _identity(diagnostic).subject
