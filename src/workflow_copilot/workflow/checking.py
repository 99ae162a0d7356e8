"""Runs the rules over a text, and gives each finding its place."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from .analysis import Analysis, Finding, Rule
from .diagnostics import Diagnostic, Severity, errors_in
from .exporting import form_of, unconvert
from .limits import DEFAULT_LIMITS, Limits
from .model import Form, Workflow
from .rules import RULES
from .source import Source, SourceError
from .tree import COLLECTION, span_of, thaw
from .wording import format_path, quote

MOST_PER_RULE = 5000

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


def read_workflow(text: str, *, limits: Limits = DEFAULT_LIMITS) -> Analysis:
    """A text as a workflow, whatever its errors. An export is seen as before conversion. Raises SourceError."""
    return analyse(Source(text, limits))


def analyse(source: Source) -> Analysis:
    root = source.root
    if root is None:
        raise source.error("not-a-workflow", "the text is empty; a workflow has a title and a workflow_definition")
    if (
        isinstance(root, list)
        and root
        and all(isinstance(item, dict) and "workflow_definition" in item for item in root)
    ):
        message = f"the text is a bundle, a list of {len(root)}, and Skyvern takes one workflow; send each by itself"
        raise source.error("multiple-documents", message, source.span.start)
    if not isinstance(root, dict):
        found = "a list" if isinstance(root, list) else "a single value"
        message = f"the text is {found}, not a workflow; a workflow is a mapping with a title and a workflow_definition"
        raise source.error("not-a-workflow", message, source.span.start)
    form = form_of(root)
    if form is Form.EXPORT:
        root = thaw(root)
        unconvert(Workflow(source, root))
    workflow = Analysis(source, root, form=form)
    _check_size(workflow)
    return workflow


def _check_size(workflow: Analysis) -> None:
    source, limits = workflow.source, workflow.source.limits
    if len(workflow.blocks) > limits.max_blocks:
        message = (
            f"the workflow has {len(workflow.blocks):,} blocks, over the limit of {limits.max_blocks:,} (max_blocks)"
        )
        raise source.error("limit-exceeded", message, getattr(workflow.blocks[limits.max_blocks].data, "start", 0))
    # Conversion embeds a parameter in everything that names it, which can nest and repeat as aliases do.
    depth: dict[str, int] = {}
    size = {parameter.key: len(repr(parameter.data)) for parameter in workflow.parameters}
    for parameter in workflow.parameters:
        if parameter.type == "context":
            parent = parameter.text("source_parameter_key")
            depth[parameter.key] = depth.get(parent, 0) + 1
            size[parameter.key] += size.get(parent, 0)
            if depth[parameter.key] > limits.max_depth:
                message = f"context parameters are nested deeper than the limit of {limits.max_depth} (max_depth)"
                raise source.error("limit-exceeded", message, getattr(parameter.data, "start", 0))
    named = [use.name for use in workflow.key_uses]
    named += [block.text("loop_variable_reference").strip(" {}") for block in workflow.of_type("for_loop")]
    if sum(size.get(name, 0) for name in named) > limits.max_expanded_bytes:
        most = f"{limits.max_expanded_bytes:,} bytes (16 times max_bytes)"
        raise source.error(
            "limit-exceeded", f"embedded in the blocks that use them, parameters are over the limit of {most}"
        )


def diagnose(workflow: Analysis, *, whole: bool = False, locate: Locate | None = None) -> tuple[Diagnostic, ...]:
    locate = locate or workflow.source.lines.position
    found = [(rule.name, rule.severity, finding) for rule in RULES for finding in _findings(rule, workflow)]
    if whole and workflow.form is not Form.WORKFLOW:
        what = "an export" if workflow.form is Form.EXPORT else "a bare definition"
        message = f"the text is {what}, which Skyvern's create API does not take; safe repair makes a workflow of it"
        found.append(("workflow-form", Severity.ERROR, Finding(workflow.settings or workflow.definition, (), message)))
    hide = secret_hider(workflow) if found else str
    diagnostics: dict[Diagnostic, None] = {}
    for name, severity, finding in found:
        start, end = offsets_of(workflow.source, finding)
        block = finding.part.block
        path = format_path((*finding.part.path, *finding.steps))
        diagnostic = Diagnostic(
            severity,
            name,
            hide(finding.message),
            *locate(start),
            *locate(max(start, end)),
            path,
            block.label if block else "",
            hide(finding.suggestion),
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


def secret_hider(workflow: Analysis) -> Callable[[str], str]:
    """A function that takes the workflow's secrets out of a message."""
    names = {*workflow.by_key, *workflow.by_label}
    # A password such as "password" or "admin" is also a word that messages use.
    values = {
        s.value
        for s in workflow.secrets
        if len(s.value) >= 4 and s.value not in names and not (s.value.isalpha() and len(s.value) < 9)
    }
    values |= {quote(value)[1:-1] for value in values} - {"***"}
    if not values:
        return str
    pattern = re.compile("|".join(re.escape(value[:200]) for value in sorted(values, key=len, reverse=True)[:1000]))
    return lambda message: pattern.sub("***", message)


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
        if match := re.compile(rf"(?<!\w){re.escape(finding.needle)}(?!\w)").search(source.text, start, span.end):
            return match.span()
    return span.start, span.end
