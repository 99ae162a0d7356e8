"""Runs the rules over a text, and gives each finding its place.

What makes an error the same error in two versions of a text.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..diagnostics import Diagnostic, Identity, Severity, errors_in, fingerprint
from ..document.source import Source, SourceError
from ..document.tree import COLLECTION, span_of
from ..limits import DEFAULT_LIMITS, Limits
from ..model.analysis import Analysis, Finding
from ..model.parts import Form, Parameter
from ..secrets.redact import Redactor
from ..wording import format_path
from .read import read_workflow
from .rule import Rule
from .rules import RULES

MOST_PER_RULE = 5000
_LETTER = re.compile(r"\w")

Locate = Callable[[int], tuple[int, int]]
"""From an offset to a line and column."""


@dataclass(frozen=True)
class Report:
    diagnostics: tuple[Diagnostic, ...]
    """In the order of the text."""
    title: str = ""
    form: Form = Form.WORKFLOW

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return errors_in(self.diagnostics)

    @property
    def valid(self) -> bool:
        return not self.errors


def check(text: str, *, whole: bool = False, limits: Limits = DEFAULT_LIMITS) -> Report:
    """Judge a text as it is written. With `whole`, a bare definition or an export is an error too."""
    try:
        workflow = read_workflow(text, limits=limits)
    except SourceError as error:
        return Report((error.diagnostic,))
    return Report(diagnose(workflow, whole=whole), workflow.title, workflow.form)


def diagnose(workflow: Analysis, *, whole: bool = False, locate: Locate | None = None) -> tuple[Diagnostic, ...]:
    locate = locate or workflow.source.lines.position
    found = [(rule.name, rule.severity, finding) for rule in RULES for finding in _findings(rule, workflow)]
    if whole and workflow.form is not Form.WORKFLOW:
        what = "an export" if workflow.form is Form.EXPORT else "a bare definition"
        message = f"the text is {what}, which Skyvern's create API does not take; safe repair makes a workflow of it"
        found.append(("workflow-form", Severity.ERROR, Finding(workflow.settings or workflow.definition, (), message)))
    redact = message_redactor(workflow) if found else str
    diagnostics: dict[Diagnostic, None] = {}
    for name, severity, finding in found:
        start, end = offsets_of(workflow.source, finding)
        block = finding.part.block
        path = format_path((*finding.part.path, *finding.steps))
        diagnostic = Diagnostic(
            severity,
            name,
            redact(finding.message),
            *locate(start),
            *locate(max(start, end)),
            redact(path),
            block.label if block else "",
            redact(finding.suggestion),
            identity_of(name, finding, workflow.source) if severity is Severity.ERROR else None,
        )
        diagnostics[diagnostic] = None
    return tuple(sorted(diagnostics, key=lambda diagnostic: (diagnostic.line, diagnostic.column)))


def _findings(rule: Rule, workflow: Analysis) -> list[Finding]:
    findings = list(islice(rule.find(workflow), MOST_PER_RULE))
    if len(findings) == MOST_PER_RULE:
        findings[-1] = findings[-1]._replace(
            message=f"{findings[-1].message}; further ones of this rule are not listed"
        )
    return findings


def message_redactor(workflow: Analysis) -> Callable[[str], str]:
    """A function that takes the workflow's secrets out of a message."""
    names = {*workflow.by_key, *workflow.by_label}
    # A password such as "password" or "admin" is also a word that messages use.
    values = workflow.secrets.redactor.values - names
    # One with braces is also read as a template, whose syntax error quotes a single word of it.
    words = {word for value in values if "{" in value for word in re.findall(r"[A-Za-z]\w{5,}", value)} - names
    redactor = Redactor(value for value in values | words if not (value.isalpha() and len(value) < 9))
    return lambda message: message and redactor.redact(message, "***")


def offsets_of(source: Source, finding: Finding) -> tuple[int, int]:
    """The range of a finding: its value, or as near as the text comes to that."""
    if finding.offsets:
        return finding.offsets
    value: Any = finding.part.data
    span, complete = None, True
    for step in finding.steps:
        inner = span_of(value, step) if not isinstance(value, dict) or step in value else None
        if inner is None:
            complete = False
            break
        span, value = inner, value[step]
    if span is None:
        span = span_of(value, "label") or span_of(value, "key")
        if span is None:
            start = getattr(value, "start", source.span.start)
            return start, start + 1
    has_key = span.key_start < span.key_end
    if has_key and ((finding.at_key and complete) or span.start == span.end or span.style == COLLECTION):
        return span.key_start, span.key_end
    if finding.needle and span.end - span.start < 20_000:
        start = max(source.text.find("{", span.start, span.end), span.start)
        if (at := _find_word(source.text, finding.needle, start, span.end)) >= 0:
            return at, at + len(finding.needle)
    return span.start, span.end


def _find_word(text: str, word: str, start: int, end: int) -> int:
    """Compiling a pattern for each word would cost more than the rest of a finding."""
    at = text.find(word, start, end)
    while at >= 0 and (_LETTER.match(text, max(0, at - 1), at) or _LETTER.match(text, at + len(word), end)):
        at = text.find(word, at + 1, end)
    return at


# These are shown at a block's label, but are about its place in the run.
_ABOUT_THE_BLOCK = frozenset(["block-order", "unreachable-block"])
# A parser stops at its first fault, so a change anywhere in the value may be a second one.
_ABOUT_THE_WHOLE_VALUE = frozenset(["python-syntax", "template-syntax"])


def identity_of(rule: str, finding: Finding, source: Source) -> Identity:
    part = finding.part
    owner = part.key if isinstance(part, Parameter) else part.block.label if part.block else ""
    return Identity(owner, fingerprint(_subject(rule, finding, source)))


def _subject(rule: str, finding: Finding, source: Source) -> str:
    if rule in _ABOUT_THE_WHOLE_VALUE:
        return _value(finding)
    if rule in _ABOUT_THE_BLOCK or finding.at_key:
        return ""  # The path says it all.
    if finding.offsets:
        return source.text[slice(*finding.offsets)]
    return finding.needle or _value(finding)


def _value(finding: Finding) -> str:
    """A list or mapping is at fault for being one, whatever it holds."""
    value: Any = finding.part.data
    for step in finding.steps:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return ""
    return "a list" if isinstance(value, list) else "a mapping" if isinstance(value, dict) else repr(value)
