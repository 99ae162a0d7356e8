"""Runs the rules over a workflow, and turns their findings into diagnostics.

A rule's finding points at a field. Its diagnostic has a line and column instead, and a message with secrets redacted.
An error also gets an Identity, which tells whether another version of the text has the same error.
"""

import re
from collections.abc import Callable, Collection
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
from .rules.reading import workflow_form

_ERROR_RULES = [rule for rule in (*RULES, workflow_form) if rule.severity is Severity.ERROR]
_MOST_PER_RULE = 5000
_WORD_CHARACTER = re.compile(r"\w")

Locate = Callable[[int], tuple[int, int]]
"""A function that turns an offset into a line and a column."""


@dataclass(frozen=True)
class Report:
    diagnostics: tuple[Diagnostic, ...]
    """The diagnostics in the order of their positions."""
    title: str = ""
    form: Form = Form.WORKFLOW

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return errors_in(self.diagnostics)

    @property
    def valid(self) -> bool:
        return not self.errors


def check(text: str, *, whole: bool = False, limits: Limits = DEFAULT_LIMITS) -> Report:
    """Check a text without repairing it. With `whole`, any form but Form.WORKFLOW is also an error."""
    try:
        workflow = read_workflow(text, limits=limits)
    except SourceError as error:
        return Report((error.diagnostic,))
    return Report(diagnose(workflow, whole=whole), workflow.title, workflow.form)


def has_errors(workflow: Analysis) -> bool:
    """Tell whether a text would get an error as a whole workflow. This spares the warnings, which cost the most."""
    return bool([rule for rule in _ERROR_RULES if _findings(rule, workflow)])


def diagnose(workflow: Analysis, *, whole: bool = False, locate: Locate | None = None) -> tuple[Diagnostic, ...]:
    """Run the rules and return their diagnostics. `locate` replaces the usual mapping of offsets to positions."""
    locate = locate or workflow.source.lines.position
    has_errors(workflow)  # The rules share budgets of work, so the errors come first whichever is asked for first.
    rules = (*RULES, workflow_form) if whole else RULES
    found = [(rule.name, rule.severity, finding) for rule in rules for finding in _findings(rule, workflow)]
    texts = [(f.message, format_path((*f.part.path, *f.steps)), f.suggestion) for _, _, f in found]
    redacted = redacted_messages(workflow, {text for three in texts for text in three})
    diagnostics: dict[Diagnostic, None] = {}
    for (name, severity, finding), (message, path, suggestion) in zip(found, texts, strict=True):
        start, end = offsets_of(workflow.source, finding)
        block = finding.part.block
        diagnostic = Diagnostic(
            severity,
            name,
            redacted[message],
            *locate(start),
            *locate(max(start, end)),
            redacted[path],
            block.label if block else "",
            redacted[suggestion],
            _identity(name, finding, workflow.source) if severity is Severity.ERROR else None,
        )
        diagnostics[diagnostic] = None
    return tuple(sorted(diagnostics, key=lambda diagnostic: (diagnostic.line, diagnostic.column)))


def _findings(rule: Rule, workflow: Analysis) -> list[Finding]:
    if rule.find in workflow.findings:
        return workflow.findings[rule.find]
    findings = list(islice(rule.find(workflow), _MOST_PER_RULE))
    if len(findings) == _MOST_PER_RULE:
        findings[-1] = findings[-1]._replace(
            message=f"{findings[-1].message}; further findings of this rule are not listed"
        )
    workflow.findings[rule.find] = findings
    return findings


def redacted_messages(workflow: Analysis, messages: Collection[str]) -> dict[str, str]:
    """Map each message to its form without the workflow's secrets."""
    if not messages:
        return {}
    names = {*workflow.by_key, *workflow.by_label}
    # A password such as "password" or "admin" is also a word that messages use.
    values = workflow.secrets.redactor.values - names
    # A secret with braces is also read as a template, whose syntax error may quote a single word of it.
    words = {word for value in values if "{" in value for word in re.findall(r"[A-Za-z]\w{5,}", value)} - names
    redactor = Redactor(value for value in values | words if not (value.isalpha() and len(value) < 9))
    return dict(zip(messages, redactor.redact_each(list(messages), "***"), strict=True))


def offsets_of(source: Source, finding: Finding) -> tuple[int, int]:
    """Return the offsets to underline for a finding: of its value or, if that is absent, of what should hold it."""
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
    """Return the offset of `word` as a whole word in text[start:end], or -1. A regex for each word would be slow."""
    at = text.find(word, start, end)
    while at >= 0 and (
        _WORD_CHARACTER.match(text, max(0, at - 1), at) or _WORD_CHARACTER.match(text, at + len(word), end)
    ):
        at = text.find(word, at + 1, end)
    return at


# These errors point at a block's label, but are about the block's place in the run, and not about that text.
_ABOUT_THE_BLOCK = frozenset(["block-order", "unreachable-block"])
# A parser reports only its first error, so any edit of the value may have added another, and counts as a new error.
_ABOUT_THE_WHOLE_VALUE = frozenset(["python-syntax", "template-syntax"])


def _identity(rule: str, finding: Finding, source: Source) -> Identity:
    part = finding.part
    owner = part.key if isinstance(part, Parameter) else part.block.label if part.block else ""
    return Identity(owner, fingerprint(_faulty_text(rule, finding, source)))


def _faulty_text(rule: str, finding: Finding, source: Source) -> str:
    """Return the text that goes into an error's Identity. If an edit changes it, the error counts as a new one."""
    if rule in _ABOUT_THE_WHOLE_VALUE:
        return _faulty_value(finding)
    if rule in _ABOUT_THE_BLOCK or finding.at_key:
        return ""  # The path alone identifies these.
    if finding.offsets:
        return source.text[slice(*finding.offsets)]
    return finding.needle or _faulty_value(finding)


def _faulty_value(finding: Finding) -> str:
    """Return the repr of the value that a finding points at, or just "a list" or "a mapping", or "" if it is absent."""
    value: Any = finding.part.data
    for step in finding.steps:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return ""
    return "a list" if isinstance(value, list) else "a mapping" if isinstance(value, dict) else repr(value)
